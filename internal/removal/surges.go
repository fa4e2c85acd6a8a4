package removal

import (
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// Surge is one attempt to give pods their successors: for all the units of one of core's commands, for one unit that
// must be finished, or for the drain of a node that has expired or been deleted.
type Surge struct {
	surge.Attempt
	Step surge.Step
	// Failure says why the step is Undo.
	Failure string
	// endedAt is when the step stopped being Wait.
	endedAt time.Time
}

// Nodes returns the node of a drain, or those of any other attempt that are leaving and have not been deleted.
func (s *Surge) Nodes(d *decide.Decisions) []*inventory.Node {
	if s.Draining {
		return lo.Compact(lo.Map(s.Claims, func(claim types.UID, _ int) *inventory.Node { return d.Node(claim) }))
	}
	return lo.Filter(undeleted(s.Claims, d), func(n *inventory.Node, _ int) bool { return n.Leaving() })
}

// Surged says what has come of an attempt so far. The attempt has the new Progress.
type Surged struct {
	Attempt surge.Attempt
	Step    surge.Step
	Failure string
}

func (s Surged) applyTo(l *Ledger, now time.Time) {
	for _, e := range l.taking(s.Attempt.Claims) {
		// The report may be of an earlier attempt for the same nodes.
		if e.Surge != nil && e.Surge.Step == surge.Wait && e.Surge.Since.Equal(s.Attempt.Since) {
			e.Surge.Step, e.Surge.Progress, e.Surge.Failure, e.Surge.endedAt = s.Step, s.Attempt.Progress, s.Failure, now
		}
	}
}

// beginSurges begins an attempt for each command whose replacements are ready, and for each unit that must be finished,
// which also resumes one after a restart.
func (l *Ledger) beginSurges(s sight) {
	if !s.Keys.Surge {
		return
	}
	looked := sets.New[*entry]()
	for _, e := range l.underWay() {
		switch {
		case e.drainedByOthers():
			e.followDrain(s)
		case e.Surge != nil || looked.Has(e):
		case e.Record.Status.MustFinish:
			beginSurge([]*entry{e}, s)
		case e.Started() && e.replacementsReady(func(name string) *inventory.Node { return s.byName()[name] }):
			together := lo.Filter(l.taking(e.Command), func(other *entry, _ int) bool { return other.Started() })
			looked.Insert(together...)
			beginSurge(together, s)
		}
	}
}

func beginSurge(together []*entry, s sight) {
	first := together[0]
	attempt := surge.Attempt{Since: s.Now, Expected: sets.New[types.UID]()}
	var nodes []*inventory.Node
	for _, e := range together {
		attempt.Claims = append(attempt.Claims, e.Claims()...)
		attempt.Expected.Insert(e.surging...)
		nodes = append(nodes, lo.Reject(s.nodes(e.Claims()), func(n *inventory.Node, _ int) bool {
			return n.Deleting || e.Deleted.Has(n.Claim.UID)
		})...)
	}
	committed := first.Record.Status.MustFinish
	asked := slices.ContainsFunc(nodes, func(n *inventory.Node) bool { return len(n.Surges) > 0 })
	if !asked && (committed || attempt.Expected.Len() == 0) {
		return
	}
	attempt.MustGo = committed || lo.EveryBy(nodes, func(n *inventory.Node) bool { return first.Method.Insists(n) })
	switch {
	case committed:
	case first.Method == decide.ByDrift:
		attempt.Recheck = surge.AwaitRoom
	case first.Method == decide.ByConsolidation:
		attempt.Recheck = surge.GiveUp
	}
	shared := &Surge{Attempt: attempt}
	for _, e := range together {
		e.Surge = shared
		if !committed {
			e.Record.Status.Phase = v1alpha1.PhaseSurging
		}
	}
}

// drainedByOthers reports whether the entry's one node has expired, or been deleted by a user or a provider.
func (e *entry) drainedByOthers() bool {
	byOthers := slices.Contains([]decide.Cause{decide.CauseExpired, decide.CauseDeleted, decide.CauseInterrupted}, e.Cause())
	return byOthers && e.Phase() == v1alpha1.PhaseCommitted && !e.Record.Status.MustFinish
}

// followDrain keeps an attempt for as long as the node has pods that can surge, and is known to have time for that.
func (e *entry) followDrain(s sight) {
	n := lo.FirstOrEmpty(s.nodes(e.Claims()))
	switch {
	case n == nil || !n.Deleting || !e.hasTime(n, s.Inventory) || len(n.Surges) == len(n.SurgesIn(inventory.SurgeRefused))-len(n.PostponedSurges()):
		e.Surge = nil
	case e.Surge == nil:
		e.Surge = &Surge{Attempt: surge.Attempt{Claims: e.Claims(), Since: n.LeavingSince, MustGo: true, Draining: true}}
	}
}

// isUrgent is true of a deleted node that is broken, or about to be taken away. Its pods need their signal at once.
func (r Removal) isUrgent(n *inventory.Node) bool {
	return !n.Ready || n.Interruption != inventory.NotInterrupted || r.Cause() == decide.CauseUnhealthy
}

// hasTime reports whether a deleted node is known not to be urgent.
func (r Removal) hasTime(n *inventory.Node, inv *inventory.Inventory) bool {
	return !r.isUrgent(n) && (!inv.InterruptionsUnread || r.Cause() != decide.CauseDeleted)
}

// heldEvictions returns the pods that the drains have to leave alone for now.
func (p *Plan) heldEvictions() sets.Set[types.UID] {
	held := sets.New[types.UID]()
	for _, pod := range p.Inventory.BeyondOwnRoom() {
		held.Insert(pod.UID)
	}
	for _, r := range p.Removals {
		var attempt surge.Attempt
		if r.Surge != nil && r.Surge.Draining {
			attempt = r.Surge.Attempt
		}
		for _, claim := range r.Claims() {
			switch n := p.Node(claim); {
			case n == nil || !n.Deleting:
			case r.isUrgent(n):
				for _, pod := range n.Pods {
					held.Delete(pod.UID)
				}
			case r.hasTime(n, p.Inventory):
				for _, s := range surge.Held(attempt, n, p.Inventory.Now) {
					held.Insert(s.Pod.UID)
				}
			}
		}
	}
	return held
}

// SurgingPastRecall names the Nodes that go whatever happens, and that wait for a surge.
func (p *Plan) SurgingPastRecall() sets.Set[string] {
	names := sets.New[string]()
	for _, r := range p.Removals {
		if r.Surge != nil && r.Surge.Step == surge.Wait && r.Phase() == v1alpha1.PhaseCommitted {
			names.Insert(lo.Map(r.Record.Spec.Nodes, func(node v1alpha1.Node, _ int) string { return node.Node })...)
		}
	}
	return names.Delete("")
}

// postponements has since when each NodeClaim has been kept by nothing but an obstacle to a surge that passes.
type postponements map[postponement]time.Time

// postponement tells apart the wait for drift, so that the one which has run out for consolidation does not count for it.
type postponement struct {
	claim   types.UID
	drifted bool
}

func postponementOf(n *inventory.Node) postponement {
	return postponement{claim: n.Claim.UID, drifted: n.DriftedWithGroup()}
}

// settle starts the clocks that are due, and forgets those whose obstacles have passed.
func (last postponements) settle(d *decide.Decisions) postponements {
	next := postponements{}
	for _, n := range d.Inventory.Nodes {
		if len(n.PostponedSurges()) == 0 {
			continue
		}
		if since, known := last[postponementOf(n)]; known {
			next[postponementOf(n)] = since
		} else if d.WaitsOnlyToSurge(n) {
			next[postponementOf(n)] = d.Inventory.Now
		}
	}
	return next
}

func (l *Ledger) observeSurges(s sight, observed map[types.UID]decide.ObservedNode) {
	byAttempt := map[*Surge][]*inventory.Node{}
	for _, e := range l.underWay() {
		if e.Surge != nil {
			leaving := lo.Filter(s.nodes(e.Claims()), func(n *inventory.Node, _ int) bool { return n.Leaving() })
			byAttempt[e.Surge] = append(byAttempt[e.Surge], leaving...)
		}
	}
	for key, since := range l.postponed {
		if n := s.present[key.claim]; n != nil && postponementOf(n) == key {
			node := observed[key.claim]
			node.PostponedSince = since
			observed[key.claim] = node
		}
	}
	for attempt, nodes := range byAttempt {
		seen := decide.ObservedSurge{WaitedUntil: attempt.endedAt}
		if attempt.Step == surge.Wait {
			seen = decide.ObservedSurge{Attempt: attempt.Attempt, Nodes: nodes, WaitedUntil: s.Now}
		}
		for _, n := range nodes {
			node := observed[n.Claim.UID]
			node.Surge = seen
			observed[n.Claim.UID] = node
		}
	}
}
