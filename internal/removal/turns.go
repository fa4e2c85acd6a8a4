package removal

import (
	"cmp"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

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
		if turn := lostTurn(s.Inventory, pool); turn != nil {
			turns[pool.UID] = turn
		}
	}
	return turns
}

// lostTurn makes up for a record that was lost between two turns. The NodeClaims still say since when they have been waiting,
// which is no earlier than the end of the turn. Which workloads that has evicted is not known, so it may be any that has
// an unready pod in the pool, or one without a node.
func lostTurn(inv *inventory.Inventory, pool *inventory.Pool) *marks.Turn {
	awaited := blockedSince(pool, apis.ReasonAwaitingRecovery)
	since := lo.Latest(awaited, blockedSince(pool, apis.ReasonRolloutPaused))
	if pool.Turn != nil || since.IsZero() {
		return nil
	}
	turn := &marks.Turn{Label: pool.Keys.Rollout.DomainLabel, Since: since, Ended: since, Size: 1, AwaitedSince: awaited}
	if awaited.IsZero() {
		return turn
	}
	pods := lo.FlatMap(pool.Active, func(n *inventory.Node, _ int) []*corev1.Pod { return n.Pods })
	pods = append(pods, lo.Map(inv.Pending, func(p inventory.PendingPod, _ int) *corev1.Pod { return p.Pod })...)
	turn.Workloads = lo.Slice(lo.Uniq(lo.FilterMap(pods, func(pod *corev1.Pod, _ int) (v1alpha1.Workload, bool) {
		w, found := inv.WorkloadOf(pod)
		w.Ready, w.Unready = w.Ready+w.Unready, 0
		return w, found && podutils.IsActive(pod) && !inventory.IsReady(pod)
	})), 0, decide.MaxWorkloads)
	return turn
}

// blockedSince is the latest time at which the reason began to keep one of the pool's nodes, by their conditions.
func blockedSince(pool *inventory.Pool, reason apis.Reason) (since time.Time) {
	for _, n := range pool.Active {
		if blocked := inventory.Condition(n.Claim, apis.ConditionTypeBlockerPrefix+string(reason)); blocked.IsTrue() {
			since = lo.Latest(since, blocked.LastTransitionTime.UTC())
		}
	}
	return since
}

// turnErrors returns the API server's answer for each pool whose turn is not known, or is not stored as it stands.
func (l *Ledger) turnErrors(inv *inventory.Inventory) map[types.UID]string {
	return l.refusedFor(inv, func(e *entry) bool { return e.Record.Status.Turn != nil && e.turnChanged() })
}

// refusedFor returns the API server's answer for each pool whose records cannot be read, or that has such a record refused.
func (l *Ledger) refusedFor(inv *inventory.Inventory, matters func(*entry) bool) map[types.UID]string {
	refused := map[types.UID]string{}
	for _, e := range l.entries {
		if e.refusal != "" && matters(e) {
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
