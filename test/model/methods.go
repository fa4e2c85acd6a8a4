package model

import (
	"slices"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// This file is core's disruption loop with our methods. It leaves every limit to the ledger and the decision, although
// core has checks of its own, so that those cannot hide a fault.

// disrupt makes one pass for each method. The next begins only once the commands of the last have been started.
func (c *controller) disrupt() {
	c.startCommands()
	c.tidy()
	c.simulate()
	c.readReplicas()
	for _, method := range []decide.Method{decide.ByEmptiness, decide.ByStaticDrift, decide.ByDrift, decide.ByConsolidation} {
		free := func(n *inventory.Node) bool { return !c.queued(c.machine(n.Claim.UID)) }
		if offered := c.recentPlan().Queue(decide.Chance{Method: method, Offered: free}).Starts(); len(offered) > 0 {
			c.startCommands()
			c.issue(method, offered)
		}
	}
}

// tidy gives back the nodes that no command holds, as after a restart.
func (c *controller) tidy() {
	for _, m := range c.machines {
		if m.running() && !c.marked.Has(m) {
			c.giveBack(m)
		}
	}
}

// simulate finds now and then that a unit of the dynamic pool can be consolidated.
func (c *controller) simulate() {
	if m := pick(c.world, c.machines); m != nil && !m.pool.static() && c.mishap(2) {
		for _, member := range m.group {
			c.report(removal.Simulated{Method: decide.ByConsolidation, Claim: member.uid(), Verdict: decide.Verdict{Finding: decide.CanGo}})
		}
	}
}

func (c *controller) issue(method decide.Method, offered []pack.Unit) {
	units := c.admit(method, offered, method == decide.ByDrift || method == decide.ByConsolidation)
	if len(units) == 0 {
		return
	}
	c.report(removal.Chosen{Method: method, Units: units})
	for _, u := range units {
		c.noteChoice(u, method)
	}
	batches := [][]pack.Unit{units}
	if method.Cause() == decide.CauseDrifted {
		batches = lo.Chunk(units, 1)
	}
	for _, batch := range batches {
		c.issued = append(c.issued, c.newCommand(method, batch))
	}
	taken := c.machinesIn(units...)
	c.checkCap(taken)
	inTurn := lo.Reject(taken, func(m *machine, _ int) bool { return m.choice.outOfTurn })
	if len(inTurn) == len(taken) {
		c.checkBudget(taken[0].pool)
	}
	if method.Cause() == decide.CauseDrifted && taken[0].pool.paced {
		if len(inTurn) > 0 {
			c.checkTurn(inTurn)
		}
		c.storeTurns()
	}
}

func (c *controller) newCommand(method decide.Method, units []pack.Unit) *command {
	cmd := &command{method: method, candidates: c.machinesIn(units...)}
	surges := slices.ContainsFunc(pack.Nodes(units...), func(n *inventory.Node) bool { return len(n.Surges) > 0 })
	switch {
	case method == decide.ByStaticDrift:
		cmd.launches = len(cmd.candidates)
	case method != decide.ByEmptiness && (surges || c.chance(2)):
		cmd.launches = len(units[0])
	}
	if pool := cmd.candidates[0].pool; pool.racked || pool.static() && surges {
		cmd.predecessors = cmd.candidates
	}
	return cmd
}
