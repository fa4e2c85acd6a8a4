package model

import (
	"slices"
	"strconv"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// This file checks what must hold when a removal begins: the cap, budgets, replicas and turns.

// leaving reports whether Karpenter is removing the machine, or can see that somebody else is.
func (c *controller) leaving(m *machine) bool {
	return byKarpenter(m.takenBy) || c.cache.claims.shows(m.deletedAt) || m.choice.bound || c.queued(m)
}

// holdsPlace reports whether the machine is leaving, and is known to have booted and not to have been drained.
func (c *controller) holdsPlace(m *machine) bool {
	return c.leaving(m) && m.node != nil && c.cache.nodes.shows(m.bootAt) && m.drainedAt.IsZero()
}

func (c *controller) checkCap(starting []*machine) {
	counted := lo.Filter(c.machines, func(m *machine, _ int) bool {
		// A node that waits for its jobs gives up its place.
		hasJob := slices.ContainsFunc(m.pods, func(p *pod) bool { return p.job })
		mayWait := hasJob || !m.lastJobAt.IsZero() && !c.cache.pods.shows(m.lastJobAt)
		return !mayWait && c.holdsPlace(m) || slices.Contains(starting, m)
	})
	switch limit := c.settings.Cap; {
	case limit > 0 && len(counted) > limit:
		c.fail(CapHolds, starting[0].name, "begins, so that %v are leaving under a cap of %d", namesOf(counted), limit)
	case len(counted) == limit:
		c.note(CapReached, starting[0].name)
	}
}

func (c *controller) checkBudget(p *pool) {
	cached := c.cache.NodePools[slices.Index(c.pools, p)]
	allowed := lo.Must(strconv.Atoi(cached.Spec.Disruption.Budgets[0].Nodes))
	counted := c.machinesOf(p, c.holdsPlace)
	if len(counted) > allowed {
		c.fail(BudgetsHold, p.name(), "has %v leaving under a budget of %d", namesOf(counted), allowed)
	} else if len(counted) == allowed {
		c.note(BudgetReached, p.name())
	}
}

// checkReplicas allows no lag, since a static pool goes by the API server.
func (c *controller) checkReplicas(wave []*machine) {
	p := wave[0].pool
	staying := c.machinesOf(p, func(m *machine) bool {
		return m.undeleted() && !m.choice.bound && !c.marked.Has(m) && !slices.Contains(wave, m)
	})
	if len(staying) < p.replicas() {
		c.fail(ReplicasKept, wave[0].name, "is chosen, which leaves %d nodes of %d", len(staying), p.replicas())
	}
	// A commit that has timed out may be in the API server all the same, where the next controller would find it.
	inDoubt := func(m *machine) bool { return m.choice.committedIn != "" && m.choice.cause == decide.CauseScaledDown }
	doubtful := lo.Filter(staying, func(m *machine, _ int) bool { return inDoubt(m) })
	if len(staying)-len(doubtful) < p.replicas() && !lo.EveryBy(wave, inDoubt) {
		for _, m := range doubtful {
			m.choice.overdrawn = true
		}
	}
}

// checkTurn is for the machines of a paced pool that drift has just taken.
func (c *controller) checkTurn(starting []*machine) {
	first := starting[0]
	for _, m := range c.machinesOf(first.pool, func(m *machine) bool { return m.zone != first.zone && !m.choice.outOfTurn }) {
		if byDrift(m.takenBy) || m.undeleted() && byDrift(m.choice.cause) && c.leaving(m) {
			c.fail(OneDomain, first.name, "begins in %s while %s is being replaced in %s", first.zone, m.name, m.zone)
		}
	}
	c.checkRecovered(first)
	switch last := first.pool.lastReplaced; {
	case last == nil || last.zone == first.zone:
	case c.now.Sub(last.goneAt) < pause:
		c.fail(PauseKept, first.name, "begins in %s only %s after %s has gone", first.zone, c.now.Sub(last.goneAt), last.name)
	default:
		c.note(BeganAfterPause, first.name)
	}
}

// noteTurn remembers whether the API server has the turn that a record carries.
func (w *world) noteTurn(record *v1alpha1.NodeRemoval, stored bool) {
	for _, p := range w.pools {
		if record.Status.Turn != nil && p.name() == record.Spec.NodePool {
			p.turnUnstored, p.turnSince = !stored, record.Status.Turn.Since.Time
		}
	}
}
