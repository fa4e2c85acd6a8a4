package inventory

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Group is a set of nodes that go together or not at all.
type Group struct {
	// Name is label=value, or the pool's name where the whole pool is the group.
	Name string
	// Members has all that are not yet past recall, whether or not they could be removed.
	Members []*Node
}

// formGroups runs once the pool has all its nodes.
func (p *Pool) formGroups() {
	if !p.Keys.Atomic && p.Keys.GroupLabel == "" {
		return
	}
	staying := sets.New[types.UID]()
	for _, n := range p.Nodes {
		if !n.Deleting && !n.Committed {
			staying.Insert(n.Claim.UID)
		}
	}
	groups := map[string]*Group{}
	for _, n := range p.Nodes {
		// A replacement joins only when the old group has gone. If the exchange fails, it can then go by itself.
		predecessor := types.UID(n.Claim.Annotations[apis.SuccessorOfAnnotationKey])
		name := p.groupName(n)
		if name == "" || !staying.Has(n.Claim.UID) || predecessor != "" && staying.Has(predecessor) {
			continue
		}
		if groups[name] == nil {
			groups[name] = &Group{Name: name}
		}
		n.Group = groups[name]
		n.Group.Members = append(n.Group.Members, n)
	}
}

func (p *Pool) groupName(n *Node) string {
	if p.Keys.Atomic {
		return p.Name
	}
	var onNode string
	if n.Node != nil {
		onNode = n.Node.Labels[p.Keys.GroupLabel]
	}
	if value := cmp.Or(onNode, n.Claim.Labels[p.Keys.GroupLabel], promisedLabel(n, p.Keys.GroupLabel)); value != "" {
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

// Fellows returns the nodes that would go with this one, itself included.
func (n *Node) Fellows() []*Node {
	if n.Group == nil {
		return []*Node{n}
	}
	return n.Group.Members
}
