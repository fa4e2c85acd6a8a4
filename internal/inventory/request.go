package inventory

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// A request is what "kubectl scaledown remove" leaves: lower replicas, and the nodes that they were lowered for. It is
// recorded on each NodeClaim. An earlier release listed it on the NodePool, and the NodeRemoval of a node that waits has a
// copy. Either counts until the NodeClaim has its record.

// HasCopiedRequest reports whether the NodeRemovals name one of the pool's nodes.
func HasCopiedRequest(pool *v1.NodePool, removals []*v1alpha1.NodeRemoval) bool {
	return len(readRecords(removals).named[pool.Name]) > 0
}

// HasRequest is a cheap test of whether any of a static pool's NodeClaims may be named in a request.
func HasRequest(pool *v1.NodePool, claims []*v1.NodeClaim) bool {
	return pool.Annotations[marks.RemoveNextAnnotationKey] != "" || slices.ContainsFunc(claims, func(claim *v1.NodeClaim) bool {
		return claim.DeletionTimestamp.IsZero() && (&Pool{NodePool: pool}).RecordOn(claim) != nil
	})
}

// names reports whether the NodeClaim is in the pool's request.
func (p *Pool) names(claim *v1.NodeClaim) bool {
	return p.Static() && !p.settings.Keys.Stock && (p.listed.Has(claim.UID) || p.RecordOn(claim) != nil)
}

// RecordOn returns the NodeClaim's record of the request, or nil if it has none that this copy of the pool can be judged by.
func (p *Pool) RecordOn(claim *v1.NodeClaim) *marks.Request {
	if record, _ := marks.RequestOf(claim); record != nil && record.Pool == p.UID && record.Generation <= p.Generation {
		return record
	}
	return nil
}

// settleRequest takes back as many of the named nodes as a rise in replicas calls for. A pool that is short for another
// reason, such as a lost node, launches one instead.
func (p *Pool) settleRequest() {
	named := lo.Filter(p.Active, func(n *Node, _ int) bool { return n.Named || n.TakenBack })
	if p.NamedForRemoval = len(named); p.NamedForRemoval == 0 {
		return
	}
	var rise int64
	rises := make(map[*Node]int64, len(named))
	for _, n := range named {
		n.Named, n.TakenBack = true, false
		// Without a record a loss cannot be told from a rise, and the node stays.
		rises[n] = *p.Spec.Replicas - lo.FromPtr(p.RecordOn(n.Claim)).Replicas
		rise = max(rise, rises[n])
	}
	needed := min(rise, *p.Spec.Replicas-int64(len(p.Active)-len(named)))
	slices.SortFunc(named, func(a, b *Node) int {
		// The marks of a command that never lowered replicas must not push out those of an earlier one that did.
		return cmp.Or(cmp.Compare(rises[b], rises[a]), cmp.Compare(len(a.GroupMembers()), len(b.GroupMembers())),
			cmp.Compare(a.Claim.Name, b.Claim.Name))
	})
	for _, n := range named {
		if needed <= 0 {
			break
		}
		if !n.Named {
			continue // It has been taken back with its group.
		}
		for _, member := range n.GroupMembers() {
			if member.Named && !member.Leaving() {
				member.Named, member.TakenBack = false, true
				needed--
				p.NamedForRemoval--
			}
		}
	}
}
