// Package pack chooses which nodes go together: whole groups first, and then as many nodes as the cap, the budgets
// and the floors allow. It is pure.
package pack

import (
	"slices"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Unit is what can only go as a whole: a complete group or a single node. Its members are in order.
type Unit []order.Pick

// Units puts the nodes in order and joins the groups, each in the place of its last-ranked member. It leaves out the
// groups that lack a member, and the pools whose groups cannot be told because of an unusable key.
func Units(nodes []*inventory.Node, method order.Method) []Unit {
	return Join(order.Sort(nodes, method))
}

// Join does what Units does, for nodes that are in order already.
func Join(picks []order.Pick) []Unit {
	units := make([]Unit, 0, len(picks))
	partial := map[*inventory.Group]Unit{}
	for i, pick := range picks {
		switch {
		case pick.Pool == nil || pick.Pool.Keys.GroupsUnknown:
		case pick.Group == nil:
			units = append(units, picks[i:i+1:i+1])
		default:
			partial[pick.Group] = append(partial[pick.Group], pick)
			if len(partial[pick.Group]) == len(pick.Group.Members) {
				units = append(units, partial[pick.Group])
			}
		}
	}
	return units
}

// Last returns the unit's last-ranked member, whose rank counts for the whole unit.
func (u Unit) Last() order.Pick { return u[len(u)-1] }

// Pool returns the pool that all members belong to.
func (u Unit) Pool() *inventory.Pool { return u[0].Pool }

// Any reports whether the predicate is true of some member.
func (u Unit) Any(is func(*inventory.Node) bool) bool {
	return slices.ContainsFunc(u, func(pick order.Pick) bool { return is(pick.Node) })
}

// All reports whether the predicate is true of every member.
func (u Unit) All(is func(*inventory.Node) bool) bool {
	return !u.Any(func(n *inventory.Node) bool { return !is(n) })
}

// Nodes lists the members of the units.
func Nodes(units ...Unit) []*inventory.Node {
	nodes := make([]*inventory.Node, 0, Size(units...))
	for _, u := range units {
		for _, pick := range u {
			nodes = append(nodes, pick.Node)
		}
	}
	return nodes
}

// Size counts the members of the units.
func Size(units ...Unit) int { return lo.SumBy(units, func(u Unit) int { return len(u) }) }

// Without returns the units that are not among the others.
func Without(units, others []Unit) []Unit {
	excluded := lo.SliceToMap(others, func(u Unit) (*inventory.Node, bool) { return u[0].Node, true })
	return lo.Reject(units, func(u Unit, _ int) bool { return excluded[u[0].Node] })
}

// Where returns the units that have a member of which the predicate is true.
func Where(units []Unit, is func(*inventory.Node) bool) []Unit {
	return lo.Filter(units, func(u Unit, _ int) bool { return u.Any(is) })
}
