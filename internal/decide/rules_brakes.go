package decide

import (
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// The rules here are the brakes that operators set: a pause, the windows and the rate.

const (
	endPause      WayOut = "Wait for the pause to end, or ask who has set it. kubectl scaledown resume ends it, with --nodepool if it is for one pool."
	allowPauses   WayOut = "Let the controller list and watch DisruptionPauses: upgrade its chart, which has the CRD and the rights."
	waitForWindow WayOut = "Wait for the window. Changing it would break a plan that someone has made."
	passWindow    WayOut = "Wait for the window. kubectl scaledown replace --now NODE replaces this node outside it."
	waitForRate   WayOut = "Wait, or raise the NodePool's max-removal-rate. kubectl scaledown replace --now NODE replaces this node in spite of it."
)

// paused is given on every node, since a pause keeps each from expiry at least.
func paused(s subject) []Blocker {
	if s.Pause == nil {
		return nil
	}
	b := PauseBlocker(*s.Pause)
	// Steering evicts nothing, and goes on.
	b.Lasting = s.method.is(byAnyDrift) && s.route != nil && !s.route.closed()
	return []Blocker{b}
}

// PauseBlocker words a pause.
func PauseBlocker(pause inventory.Pause) Blocker {
	if pause.Object == nil {
		return Blocker{
			Reason: apis.ReasonPaused, Brief: "pauses cannot be read", WayOut: allowPauses, Observed: true,
			Sentence: []Clause{say("The DisruptionPauses cannot be read, so one counts as standing: %s", quote(pause.Unread))},
		}
	}
	terms := "until it is resumed"
	if !pause.Until.IsZero() {
		terms = "until " + words.Time(pause.Until)
	}
	if by := pause.By(); by != "" {
		terms = "by " + by + " " + terms
	}
	if reason := pause.Object.Spec.Reason; reason != "" {
		terms += fmt.Sprintf(", for %q", reason)
	}
	what := lo.Ternary(pause.Object.Spec.NodePool == "", "All disruption", "The disruption of NodePool "+pause.Object.Spec.NodePool)
	return Blocker{
		Reason: apis.ReasonPaused, Brief: terms, Objects: []Object{{Kind: "DisruptionPause", Object: pause.Object}}, Until: pause.Until,
		WayOut: endPause, Routine: true, Sentence: []Clause{say("%s is paused %s (DisruptionPause %s)", what, terms, pause.Object.Name)},
	}
}

func outsideWindow(s subject) []Blocker {
	if s.method == ByConsolidation && s.cycle.keptByPool(s.route) {
		return nil
	}
	found := s.shutWindow()
	for i := range found {
		found[i].Lasting = s.method.is(byAnyDrift) && !s.route.closed()
	}
	return found
}

func (s subject) shutWindow() []Blocker {
	key, windows, opens, wayOut := "rollout-window", s.Pool.Keys.Brakes.RolloutWindow, s.Pool.RolloutOpens, passWindow
	if s.method == ByConsolidation {
		key, windows, opens, wayOut = "consolidation-window", s.Pool.Keys.Brakes.ConsolidationWindow, s.Pool.ConsolidationOpens, waitForWindow
	}
	if opens.IsZero() || s.method == ByEmptiness || s.method.is(byAnyDrift) && s.ReplaceNow() {
		return nil
	}
	return []Blocker{s.byPool(
		Blocker{Reason: apis.ReasonOutsideWindow, Brief: "until " + words.TimeInZone(opens), Until: opens, WayOut: wayOut, Routine: true},
		say("The %s of NodePool %s, %q, next opens at %s", key, s.Pool.Name, lo.Ellipsis(windows.Text, maxWindowText), words.TimeInZone(opens)))}
}

const maxWindowText = 100

// Evicts reports whether the node has pods that its removal would evict, and so counts towards a max-removal-rate.
func Evicts(n *inventory.Node) bool { return len(podsToMove(n)) > 0 }

// rateShare is what the node needs of its pool's rate. One that is replaced "now" needs nothing, but counts once it goes.
func rateShare(method Method, n *inventory.Node) int {
	passes := method.is(byAnyDrift) && n.ReplaceNow()
	return lo.Ternary(method.is(byRated) && !passes && Evicts(n), 1, 0)
}

// rated is what the unit needs of its pool's rate.
func (r *route) rated() int {
	if r.rate == nil {
		r.rate = new(lo.SumBy(r.nodes, func(n *inventory.Node) int { return rateShare(r.method, n) }))
	}
	return *r.rate
}

func (r *route) fitsRate() bool {
	return r.pool().Keys.Brakes.Rate.Nodes == 0 || r.rated() <= r.pool().RateLeft()
}

// withRate adds the pool's rate to what else limits a pick.
func withRate(spare pack.Spare, pool *inventory.Pool, method Method) pack.Spare {
	spare.Allowances = append(slices.Clip(spare.Allowances), pack.Allowance{
		Left: float64(pool.RateLeft()), Share: func(n *inventory.Node) float64 { return float64(rateShare(method, n)) },
	})
	return spare
}

func rateLimitReached(s subject) []Blocker {
	r, rate := s.route, s.Pool.Keys.Brakes.Rate
	// A node that would stay anyway is left out, or each removal would rewrite the conditions of the whole pool.
	if r.starting || r.fitsRate() || r.rated() > rate.Nodes || s.method == ByConsolidation && (r.withheld || r.verdict.Keeps()) {
		return nil
	}
	b := Blocker{Reason: apis.ReasonRateLimitReached, Brief: rate.String() + " is used", Until: s.Pool.RateAllowsAt(r.rated()), WayOut: waitForRate, Routine: true}
	end := " by removals that are under way"
	if !b.Until.IsZero() {
		end = " until " + words.Time(b.Until)
	}
	b.Brief += end
	return []Blocker{s.byPool(b, say("The max-removal-rate of NodePool %s, %s, is used up%s", s.Pool.Name, rate, end))}
}

// rateUnknown keeps a pool whose records do not show, or would not show after a restart, how much of its rate is used.
func rateUnknown(s subject) []Blocker {
	rate := s.Pool.Keys.Brakes.Rate
	if rate.Nodes == 0 || s.route.starting || s.route.rated() == 0 {
		return nil
	}
	b := Blocker{Reason: apis.ReasonRateLimitReached, Observed: true}
	if refusal := s.cycle.observed.RateErrors[s.Pool.UID]; refusal != "" {
		b.Brief, b.WayOut = "its removals cannot be stored", allowRecords
		return []Blocker{s.byPool(b,
			say("The max-removal-rate of NodePool %s is counted in NodeRemovals, and the API server refuses that: %s", s.Pool.Name, quote(refusal)))}
	}
	b.Until = s.cycle.observed.RatesLostAt[s.Pool.UID].Add(rate.Span)
	if inventory.Passed(b.Until, s.cycle.inv.Now) {
		return nil
	}
	b.Brief, b.WayOut = "its records were lost", ""
	return []Blocker{s.byPool(b,
		say("The NodeRemovals of NodePool %s were lost, so its max-removal-rate, %s, counts as used up until %s", s.Pool.Name, rate, words.Time(b.Until)))}
}
