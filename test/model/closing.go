package model

import (
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/decide/steering"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
	"github.com/karpenter-scaledown/scaledown/test/fixture"
)

// This file follows internal/controllers/completion, without its search for surplus nodes.

// closeNodes gives every Node the taint that it should have.
func (c *controller) closeNodes() {
	tainted := func(n *inventory.Node) bool { return n.TaintMode != inventory.Open }
	if recent := c.recentPlan(); len(recent.Taints) == 0 && !slices.ContainsFunc(recent.Inventory.Nodes, tainted) {
		return
	}
	plan := c.plan()
	for _, m := range c.machines {
		if !c.pausedSince(m.pool).IsZero() && m.running() && inventory.Passed(m.deadline, c.now) {
			c.note(DeadlinePaused, m.name)
		}
	}
	nodes := lo.Filter(plan.Inventory.Nodes, func(n *inventory.Node, _ int) bool { return n.Node != nil })
	if slices.ContainsFunc(nodes, func(n *inventory.Node) bool { return c.overwritten[n.Node.Name] == n.Node.ResourceVersion }) {
		return
	}
	c.overwritten = map[string]string{}
	closer := steering.Closer{Now: c.now}
	for _, n := range nodes {
		switch cause := plan.Taints[n]; {
		case n.Leaving() && n.Closure != nil:
			c.mark(n, steering.None, closer.MarkLeaving(n))
		case !n.Leaving() && (cause != steering.None || tainted(n)):
			c.mark(n, cause, closer.Mark(n, cause, false))
		}
	}
}

// mark patches a Node under an optimistic lock.
func (c *controller) mark(n *inventory.Node, cause steering.Cause, marking steering.Marking) {
	m, patched := c.machine(n.Claim.UID), marking.Apply(n)
	if patched == nil || m.gone() || m.node != n.Node {
		return
	}
	m.node, c.overwritten[m.name] = patched, n.Node.ResourceVersion
	m.node.ResourceVersion = c.next()
	if marking.Closure == nil {
		if m.reopenedAt.IsZero() {
			m.reopenedAt = c.now
		}
		c.note("taint set", m.name, string(marking.Effect))
		return
	}
	// The jobs are told of a deadline when it changes. One that came earlier than they were told would not count.
	m.deadline, m.reopenedAt = lo.Latest(m.deadline, marking.Closure.Deadline), time.Time{}
	c.note("closed", m.name, "until", marking.Closure.Deadline.Sub(fixture.Now).String())
	c.mayCrash()
	c.report(removal.Closed{Node: n, ScaledDown: cause == steering.ScaledDown, Closure: marking.Closure})
}
