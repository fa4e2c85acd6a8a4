package decide

import (
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/decide/steering"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// taints returns the nodes to steer or close. Whether a node could go once its jobs have ended is read off its blockers.
func (c *cycle) taints(started map[*inventory.Node]Method) steering.Unwanted {
	unwanted := steering.Closing(c.inv, c.chosen, c.prospects(byAnyDrift), c.closingWithinTurns(started))
	steering.Keep(c.inv, unwanted, c.prospects(byPolicy))
	// The pods of the nodes that go first must not move to those that go next.
	for _, n := range pack.Nodes(c.chosen...) {
		if unwanted[n] == steering.None && n.Initialized && (started[n] == 0 && n.Pause == nil || n.TaintMode == inventory.Steered) {
			unwanted[n] = steering.Queued
		}
	}
	return unwanted
}

// SteeringProspects tells the search for surplus nodes which nodes it may consider.
func (d *Decisions) SteeringProspects() steering.Prospects { return d.cycle.prospects(byPolicy) }

// HoldsBuffers reports whether a CapacityBuffer has room on some node. Only core's scheduler knows how much.
func (d *Decisions) HoldsBuffers() bool {
	return slices.ContainsFunc(d.Inventory.Nodes, func(n *inventory.Node) bool { return d.cycle.observed.Nodes[n.Claim.UID].Buffered })
}

func (c *cycle) prospects(methods Method) steering.Prospects {
	couldGo := sets.New[*inventory.Node]()
	for _, r := range c.routes {
		for _, m := range r.members {
			if r.method.is(methods) && !m.lasting() {
				couldGo.Insert(m.Node)
			}
		}
	}
	steerable := func(*inventory.Pool) bool { return true }
	if c.inv.Keys.Stock && methods == byPolicy {
		steerable = steerableBesideStock(c.inv)
	}
	return steering.Prospects{
		CouldGo: func(n *inventory.Node) bool { return couldGo.Has(n) && steerable(n.Pool) },
		// Core notes the end of a long job a moment late, in which the node would look as if it had been idle all along.
		QuietSince: func(n *inventory.Node) time.Time {
			return lo.Latest(n.QuietSince, c.observed.Nodes[n.Claim.UID].LastJobAt)
		},
		LastJobAt: func(n *inventory.Node) time.Time { return c.observed.Nodes[n.Claim.UID].LastJobAt },
	}
}
