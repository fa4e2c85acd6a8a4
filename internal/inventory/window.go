package inventory

import (
	"cmp"
	"slices"
	"time"

	"github.com/robfig/cron/v3"
	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// maxWindows bounds the search for the end of windows that overlap.
const maxWindows = 2000

// Window is a scheduled budget that is in force.
type Window struct {
	Schedule string
	// End is when the budget rises again. It is zero if each window begins before the last has ended.
	End time.Time
	// AllowedAfter is what the budget rises to.
	AllowedAfter int
}

// Window returns the scheduled budget that sets the pool's limit for a reason now. It returns nil if the budgets without
// a schedule allow no more, since waiting would then not help.
func (p *Pool) Window(reason v1.DisruptionReason) *Window {
	budget := p.Budget(reason)
	binding, onlyScheduled := p.bindingSchedules(reason, budget)
	if !onlyScheduled {
		return nil
	}
	window := Window{End: p.now}
	for range maxWindows {
		from := window.End
		for _, s := range binding {
			if end := s.windowEnd(window.End); end.After(window.End) {
				window = Window{Schedule: cmp.Or(window.Schedule, s.text), End: end}
			}
		}
		if window.End.Equal(from) {
			window.AllowedAfter = p.MustGetAllowedDisruptions(frozenClock{now: window.End}, budget.size, reason)
			return lo.Ternary(window.Schedule == "", nil, &window)
		}
	}
	return &Window{Schedule: window.Schedule}
}

type schedule struct {
	text   string
	starts cron.Schedule
	lasts  time.Duration
}

// bindingSchedules returns the schedules of the budgets that, in their windows, allow no more than the pool has now. It
// reports false if one such budget is always in force.
func (p *Pool) bindingSchedules(reason v1.DisruptionReason, budget Budget) (binding []schedule, onlyScheduled bool) {
	for _, b := range p.Spec.Disruption.Budgets {
		// Core allows nothing for any reason while it cannot read one of the budgets.
		if _, err := b.GetAllowedDisruptions(frozenClock{now: p.now}, budget.size); err != nil {
			return nil, false
		}
		always := v1.Budget{Nodes: b.Nodes}
		nodes, err := always.GetAllowedDisruptions(frozenClock{}, budget.size)
		// To core, a list of reasons that is empty but present names none.
		if err != nil || nodes > budget.Allowed || b.Reasons != nil && !slices.Contains(b.Reasons, reason) {
			continue
		}
		if b.Schedule == nil || b.Duration == nil {
			return nil, false
		}
		// Core's Budget.IsActive is always true of a date that never comes, such as 31 February.
		starts, err := cron.ParseStandard("TZ=UTC " + *b.Schedule)
		if err != nil || starts.Next(p.now).IsZero() {
			return nil, false
		}
		binding = append(binding, schedule{text: *b.Schedule, starts: starts, lasts: b.Duration.Duration})
	}
	return binding, true
}

// windowEnd returns the end of the earliest window that contains the moment, as core's Budget.IsActive finds it, or zero.
func (s schedule) windowEnd(at time.Time) time.Time {
	if start := s.starts.Next(at.UTC().Add(-s.lasts)); !start.IsZero() && !start.After(at) {
		return start.Add(s.lasts)
	}
	return time.Time{}
}
