package decide

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// This file has what removal.Next asks about a removal that is under way, so that it needs no rule of its own.

// Node returns the entry of a NodeClaim, or nil if the inventory has none.
func (d *Decisions) Node(claim types.UID) *inventory.Node { return d.cycle.byClaimUID()[claim] }

// NodeNamed is like Node, for the NodeClaim's name.
func (d *Decisions) NodeNamed(claim string) *inventory.Node { return d.cycle.byClaimName()[claim] }

// WaitsFor returns the blockers that are reported on a node that is leaving.
func (d *Decisions) WaitsFor(n *inventory.Node) []Blocker {
	// A node without a pool has no route until it is leaving.
	if routes := d.cycle.routesOf[n]; len(routes) > 0 && routes[0].method == byDrain {
		return routes[0].members[0].Blockers
	}
	return nil
}

// WaitsOnlyToSurge reports whether the node's likeliest way out is blocked by nothing but surgePostponed.
func (d *Decisions) WaitsOnlyToSurge(n *inventory.Node) bool {
	routes := d.cycle.routesOf[n]
	return len(routes) > 0 && routes[0].method.is(byCore) && !slices.ContainsFunc(routes[0].members, func(m Member) bool {
		return slices.ContainsFunc(m.Blockers, func(b Blocker) bool {
			// Each member of a group is also blocked by the one that waits.
			return !b.Advisory && b.Reason != apis.ReasonAwaitingSuccessor && b.Reason != apis.ReasonAtomicScaleDownFailed
		})
	})
}

// Protects returns what would keep the method from choosing the node now, of the protections that users give, and a pause.
func (d *Decisions) Protects(n *inventory.Node, method Method) []Blocker {
	var found []Blocker
	for _, rule := range protections {
		found = append(found, rule(subject{Node: n, method: method, cycle: d.cycle})...)
	}
	return slices.DeleteFunc(found, func(b Blocker) bool { return b.Advisory })
}

// Freezes returns the blocker of the node's budget for the method if that allows no disruption at all, or of its shut window.
func (d *Decisions) Freezes(n *inventory.Node, method Method) []Blocker {
	if n.Pool == nil || !method.is(byCore) || method.is(byAnyDrift) && n.ReplaceNow() {
		return nil
	}
	s := subject{Node: n, method: method, cycle: d.cycle}
	if b := d.cycle.budget(n.Pool, method); b.Allowed == 0 {
		return []Blocker{s.budgetBlocker(b)}
	}
	return s.shutWindow()
}

// CannotRecord returns the blocker of a node whose NodeRemoval has been refused for longer than a removal waits for it.
func (d *Decisions) CannotRecord(n *inventory.Node, method Method) []Blocker {
	s := subject{Node: n, method: method, cycle: d.cycle}
	if d.Inventory.Now.Sub(s.observed().RecordErrorSince) < recordPatience {
		return nil
	}
	return recordRefused(s)
}

// LacksInstanceTypes reports whether core has lately passed over a node, because its pool has no instance types.
func (d *Decisions) LacksInstanceTypes() bool {
	return slices.ContainsFunc(d.Inventory.Nodes, func(n *inventory.Node) bool {
		return d.cycle.observed.Nodes[n.Claim.UID].NoInstanceTypes
	})
}

// Summary is the blocker's reason and its brief.
func (b Blocker) Summary() string {
	if b.Reason == "" {
		return b.Brief
	}
	return string(b.Reason) + ": " + b.Brief
}
