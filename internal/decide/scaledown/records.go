package scaledown

import (
	"slices"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// KeyRecords returns the records that the remove keys of a pool call for and its NodeClaims lack. A nil record is to be
// erased. The record on a marked node that has been chosen makes it a request like that of "kubectl scaledown remove".
func KeyRecords(pool *inventory.Pool, plan Plan) map[*inventory.Node]*marks.Request {
	records := map[*inventory.Node]*marks.Request{}
	heeded := pool.HeedsMarks()
	// A node that is being replaced can hide a fall in replicas until its replacement appears.
	replacing := slices.ContainsFunc(pool.Nodes, func(n *inventory.Node) bool { return n.Disrupting && !n.Deleting })
	for _, n := range pool.Active {
		switch stored, _ := marks.RequestOf(n.Claim); {
		case n.Named || !ownsRecord(pool, n):
		case n.Mark < keys.Marked || !heeded:
			if stored != nil && stored.ByKey {
				records[n] = nil
			}
		case pool.Surplus() > 0 || pool.NeededAsIs(n):
		case !replacing || stored != nil && stored.Replicas <= *pool.Spec.Replicas:
			records[n] = marks.Request{ByKey: true}.Renewed(pool.NodePool)
		}
	}
	for _, u := range plan.Remove {
		if marked := u[0].MarkedBy; marked != nil && !marked.Leaving() && ownsRecord(pool, marked) {
			records[marked] = marks.Request{ByKey: true, For: inventory.UIDs(pack.Nodes(u))}.Renewed(pool.NodePool)
		}
	}
	return records
}

// ownsRecord is false where the NodeClaim has the record of a command, which may be about to lower replicas for it.
func ownsRecord(pool *inventory.Pool, n *inventory.Node) bool {
	stored, _ := marks.RequestOf(n.Claim)
	return stored == nil || stored.ByKey || stored.Pool != pool.UID
}
