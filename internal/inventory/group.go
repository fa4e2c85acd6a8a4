package inventory

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
)

// Group is a set of nodes that go together or not at all.
type Group struct {
	// Name is label=value, or the pool's name where the whole pool is the group.
	Name string
	// Members has all that are not yet past recall, whether or not they could be removed.
	Members []*Node
	// Drifted means that some member has, so that drift replaces all.
	Drifted bool
	// Due is set where only age or a request has the group replaced.
	Due Due
	// Highest and Lowest are the members with those priorities. Of equals, each is the first by name.
	Highest, Lowest *Node

	spansDomains, replaceNow bool
}

func newGroup(name string, members []*Node, domainLabel string) *Group {
	return &Group{
		Name: name, Members: members,
		Drifted: slices.ContainsFunc(members, (*Node).Drifted), Due: dueOf(members),
		replaceNow:   slices.ContainsFunc(members, func(n *Node) bool { return n.replaceNow }),
		spansDomains: domainLabel != "" && slices.ContainsFunc(members, func(n *Node) bool { return n.Label(domainLabel) != members[0].Label(domainLabel) }),
		Highest: lo.MinBy(members, func(a, b *Node) bool {
			return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name(), b.Name())) < 0
		}),
		Lowest: lo.MinBy(members, func(a, b *Node) bool {
			return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(a.Name(), b.Name())) < 0
		}),
	}
}

// BrakedStatic reports whether the pool is static and has turns, a rollout window or a rate. A scale-down heeds none of those,
// so it must not finish a replacement that was given up.
func (p *Pool) BrakedStatic() bool {
	return p.Static() && (p.Keys.Rollout.Paced() || p.Keys.Brakes.RolloutWindow.Set() || p.Keys.Brakes.Rate.Nodes > 0)
}

// formGroups runs once the pool has all its nodes. It also finds the replacements that have been abandoned.
func (p *Pool) formGroups() {
	if !p.Keys.Atomic && p.Keys.GroupLabel == "" && (!p.Static() || !p.settings.Keys.Surge) && !p.BrakedStatic() {
		return
	}
	staying := map[types.UID]*Node{}
	for _, n := range p.Nodes {
		if !n.Deleting && !n.Committed {
			staying[n.Claim.UID] = n
		}
	}
	byName := map[string][]*Node{}
	for _, n := range p.Nodes {
		// A replacement joins only when the old group has gone. If the exchange fails, it can then go by itself.
		predecessors := lo.Values(lo.PickByKeys(staying, marks.UIDs(n.Claim, marks.SuccessorOfAnnotationKey).UnsortedList()))
		n.Abandoned = !lo.EveryBy(predecessors, (*Node).Leaving)
		n.Leftover = n.Abandoned && slices.ContainsFunc(predecessors, func(old *Node) bool { return len(old.Surges) > 0 || p.BrakedStatic() })
		if name := p.GroupName(n); name != "" && len(predecessors) == 0 && staying[n.Claim.UID] != nil {
			byName[name] = append(byName[name], n)
		}
	}
	for name, nodes := range byName {
		// A node that arrives while a named group waits must not join it: nobody named that one, so none could go.
		named, others := lo.FilterReject(nodes, func(n *Node, _ int) bool { return n.Named })
		for _, members := range append(generations(others), named) {
			group := newGroup(name, members, p.Keys.Rollout.DomainLabel)
			for _, n := range members {
				n.Group = group
			}
		}
	}
}

// generations sets apart the nodes that were launched after a drifted group had closed, mostly for the jobs that it
// turned away. As members they would be closed in their turn, and the group would grow for ever.
func generations(nodes []*Node) [][]*Node {
	closed := lo.Filter(nodes, func(n *Node, _ int) bool { return n.TaintMode == Closed && !n.TaintedAt.IsZero() })
	if len(closed) == 0 || !slices.ContainsFunc(nodes, (*Node).Drifted) {
		return [][]*Node{nodes}
	}
	first := lo.EarliestBy(closed, func(n *Node) time.Time { return n.TaintedAt })
	// The time of closing is rounded up to a second, and that of creation down.
	older, newer := lo.FilterReject(nodes, func(n *Node, _ int) bool {
		return n == first || n.Claim.CreationTimestamp.Add(time.Second).Before(first.TaintedAt)
	})
	// The newer ones may have drifted and closed in their turn.
	return append(generations(newer), older)
}

// GroupName is that of the group which the node belongs to by its labels, also once it is leaving. It is empty for none.
func (p *Pool) GroupName(n *Node) string {
	if p.Keys.Atomic {
		return p.Name
	}
	if value := n.Label(p.Keys.GroupLabel); value != "" {
		return p.Keys.GroupLabel + "=" + value
	}
	return ""
}

// promisedLabel is the value that a NodeClaim will get at launch, if its requirements leave only one.
func promisedLabel(n *Node, key string) string {
	for _, requirement := range n.Claim.Spec.Requirements {
		if requirement.Key == key && requirement.Operator == corev1.NodeSelectorOpIn && len(requirement.Values) == 1 {
			return requirement.Values[0]
		}
	}
	return ""
}

// GroupMembers returns the nodes that would go with this one, itself included.
func (n *Node) GroupMembers() []*Node {
	if n.Group == nil {
		return []*Node{n}
	}
	return n.Group.Members
}
