package removal

import (
	"cmp"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// A paced rollout's turn is stored on one of its pool's records, its carrier, for as long as the rollout lasts.

// lastTurns returns the turns of the last decision. After a restart there are none, and pools go by their records.
func (l *Ledger) lastTurns(s sight) map[types.UID]*marks.Turn {
	if !l.followedSince.IsZero() {
		return l.turns
	}
	turns := map[types.UID]*marks.Turn{}
	for _, pool := range s.Pools {
		if turn := lostPause(pool); turn != nil {
			turns[pool.UID] = turn
		}
	}
	return turns
}

// lostPause makes up for a record that was lost during a pause. The NodeClaims still say since when they have been
// paused, which is no earlier than the end of the turn.
func lostPause(pool *inventory.Pool) *marks.Turn {
	var since time.Time
	for _, n := range pool.Active {
		if paused := inventory.Condition(n.Claim, apis.ConditionTypeBlockerPrefix+string(apis.ReasonRolloutPaused)); paused.IsTrue() {
			since = lo.Latest(since, paused.LastTransitionTime.UTC())
		}
	}
	if pool.Turn != nil || since.IsZero() {
		return nil
	}
	return &marks.Turn{Label: pool.Keys.Rollout.DomainLabel, Since: since, Ended: since, Size: 1}
}

// turnErrors returns the API server's answer for each pool whose turn is not known, or is not stored as it stands.
func (l *Ledger) turnErrors(inv *inventory.Inventory) map[types.UID]string {
	refused := map[types.UID]string{}
	for _, e := range l.entries {
		if e.refusal != "" && e.Record.Status.Turn != nil && e.turnChanged() {
			refused[e.Record.Spec.NodePoolUID] = e.refusal
		}
	}
	if l.unread != "" {
		for _, pool := range inv.Pools {
			refused[pool.UID] = l.unread
		}
	}
	return refused
}

// settleTurns puts each pool's turn on its carrier, and takes it off every other record.
func (l *Ledger) settleTurns(d *decide.Decisions) {
	// The companion paces nothing, and leaves the turns for an extension that may come back.
	if d.Inventory.Keys.Stock {
		return
	}
	l.turns = d.Turns
	carriers := map[types.UID]*entry{}
	for _, e := range l.entries {
		pool := e.Record.Spec.NodePoolUID
		if d.Turns[pool] != nil && e.carriesBetter(carriers[pool]) {
			carriers[pool] = e
		}
	}
	for _, e := range l.entries {
		e.Record.Status.Turn = nil
	}
	for _, pool := range d.Inventory.Pools {
		turn := d.Turns[pool.UID]
		if turn == nil {
			continue
		}
		if carriers[pool.UID] == nil {
			carriers[pool.UID] = l.openCarrier(pool, d.Inventory.Now)
		}
		// A unit that has only been chosen needs no record of its own yet, but the turn that it begins does.
		status := &carriers[pool.UID].Record.Status
		status.Phase, status.Turn = cmp.Or(status.Phase, v1alpha1.PhaseLaunching), turn.Stored()
	}
}

// carriesBetter keeps the turn where it is, which saves a write, and otherwise goes by name.
func (e *entry) carriesBetter(other *entry) bool {
	if other == nil {
		return true
	}
	if has, otherHas := e.Record.Status.Turn != nil, other.Record.Status.Turn != nil; has != otherHas {
		return has
	}
	return e.Record.Name < other.Record.Name
}

// openCarrier adds a record without nodes, for a turn that was taken over while no removal was under way.
func (l *Ledger) openCarrier(pool *inventory.Pool, now time.Time) *entry {
	e := l.open(v1alpha1.NodeRemovalSpec{
		NodePool: pool.Name, NodePoolUID: pool.UID, NodeClassKind: pool.Spec.Template.Spec.NodeClassRef.GroupKind().String(),
		Cause: string(decide.CauseDrifted), Why: "This record removes no node. It only carries the turn of the NodePool's rollout",
	}, now)
	e.Record.Status.Phase, e.Record.Status.FinishedAt = v1alpha1.PhaseRemoved, new(stamp(now))
	return e
}
