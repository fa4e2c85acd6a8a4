package inventory

import (
	"cmp"
	"slices"
	"sync"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// A request is what "kubectl scaledown remove" leaves: lower replicas, and the nodes that they were lowered for. It is
// recorded on each NodeClaim. An earlier release listed it on the NodePool, and the NodeRemoval of a node that waits has a
// copy. Either counts until the NodeClaim has its record.
//
// The remove key makes the same request in two steps. A user marks the node, and when replicas falls the controller writes
// the record on the marked nodes that must wait.

// HasCopiedRequest reports whether the NodeRemovals name one of the pool's nodes.
func HasCopiedRequest(pool *v1.NodePool, removals []*v1alpha1.NodeRemoval) bool {
	return len(readRecords(removals).named[pool.Name]) > 0
}

// HasRequest is a cheap test of whether any of a static pool's NodeClaims may be named in a request.
func HasRequest(pool *v1.NodePool, claims []*v1.NodeClaim) bool {
	return pool.Annotations[marks.RemoveNextAnnotationKey] != "" || slices.ContainsFunc(claims, func(claim *v1.NodeClaim) bool {
		record := (&Pool{NodePool: pool}).RecordOn(claim)
		return claim.DeletionTimestamp.IsZero() && record != nil && (!record.ByKey || len(record.For) > 0)
	})
}

// RecordOn returns the NodeClaim's record of the request, or nil if it has none that this copy of the pool can be judged by.
func (p *Pool) RecordOn(claim *v1.NodeClaim) *marks.Request {
	if record, _ := marks.RequestOf(claim); record != nil && record.Pool == p.UID && record.Generation <= p.Generation {
		return record
	}
	return nil
}

// NamedByKey reports whether the node's request comes from a remove key, and not from the command.
func (n *Node) NamedByKey() bool { return n.Request != nil && n.Request.ByKey }

// SingledOut reports whether an operator has asked for this node or none, by the command or by the key.
func (n *Node) SingledOut() bool { return n.Named || n.MarkedBy != nil }

// MarkUnusable reports whether a remove key that may be meant for the node has a value that cannot be used.
func (n *Node) MarkUnusable() bool { return n.MarkedBy != nil && n.MarkedBy.Mark == keys.MarkUnusable }

func (p *Pool) takesRequests() bool { return p.Static() && !p.settings.Keys.Stock }

// HeedsMarks reports whether the remove key counts on the pool's nodes.
func (p *Pool) HeedsMarks() bool {
	return p.takesRequests() && !p.settings.Keys.TemplateMarks(p.NodePool)
}

// readRequest reads what the command has left.
func (n *Node) readRequest() {
	if n.Pool == nil || !n.Pool.takesRequests() {
		return
	}
	if record := n.Pool.RecordOn(n.Claim); record != nil && !record.ByKey {
		n.Request = record
	}
	n.Named = n.Request != nil || n.Pool.listed.Has(n.Claim.UID)
}

// nameByKeys names the nodes that replicas has fallen for, as long as the key that asked for them stands.
func (p *Pool) nameByKeys() {
	if !p.HeedsMarks() {
		return
	}
	requests := map[types.UID]*marks.Request{}
	for _, n := range p.Nodes {
		if n.Mark != keys.Marked || n.Deleting {
			continue
		}
		if record := p.RecordOn(n.Claim); record != nil && record.ByKey {
			for _, uid := range record.For {
				requests[uid] = record
			}
		}
	}
	for _, n := range p.Nodes {
		if request := requests[n.Claim.UID]; request != nil && !n.Named {
			n.Named, n.Request = true, request
		}
	}
}

// spreadMarks sets MarkedBy. A mark does not count while the pool is as it was when it last needed all its nodes: a
// surplus is then a spare replacement or the like, and nobody has asked for a node to go.
func (p *Pool) spreadMarks(recorded records) {
	if !p.HeedsMarks() {
		return
	}
	byName := sync.OnceValue(func() map[string]*Node {
		return lo.KeyBy(p.Active, func(n *Node) string { return n.Claim.Name })
	})
	for _, marked := range p.Nodes {
		if marked.Mark < keys.Marked || marked.Named || p.NeededAsIs(marked) {
			continue
		}
		members := marked.GroupMembers()
		if marked.Leaving() {
			members = lo.Values(lo.PickByKeys(byName(), recorded.replacements[marked.Claim.UID]))
		} else if marked.MarkedBy != nil && (marked.Mark == keys.Marked || marked.MarkUnusable()) {
			continue // Another member has marked the group.
		}
		for _, n := range members {
			if !n.Named {
				n.MarkedBy = marked
			}
		}
	}
}

// NeededAsIs reports whether the marked node has a record that the pool needed all its nodes at its present generation.
func (p *Pool) NeededAsIs(marked *Node) bool {
	record := p.RecordOn(marked.Claim)
	return record != nil && record.ByKey && len(record.For) == 0 && record.Generation == p.Generation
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
		rises[n] = *p.Spec.Replicas - lo.FromPtr(n.Request).Replicas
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
