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
}

// Window returns the scheduled budget that sets the pool's limit for a reason now. It returns nil if the budgets without
// a schedule allow no more, since waiting would then not help.
func (p *Pool) Window(reason v1.DisruptionReason) *Window {
	budget := p.Budget(reason)
	var binding []v1.Budget
	for _, b := range p.Spec.Disruption.Budgets {
		always := v1.Budget{Nodes: b.Nodes}
		nodes, err := always.GetAllowedDisruptions(frozenClock{}, budget.size)
		if err != nil || nodes > budget.Allowed || len(b.Reasons) > 0 && !slices.Contains(b.Reasons, reason) {
			continue
		}
		if b.Schedule == nil || b.Duration == nil {
			return nil
		}
		binding = append(binding, b)
	}
	window := Window{End: p.now}
	for range maxWindows {
		from := window.End
		for _, b := range binding {
			if end := windowEnd(b, window.End); end.After(window.End) {
				window = Window{Schedule: cmp.Or(window.Schedule, *b.Schedule), End: end}
			}
		}
		if window.End.Equal(from) {
			return lo.Ternary(window.Schedule == "", nil, &window)
		}
	}
	return &Window{Schedule: window.Schedule}
}

// windowEnd returns the end of the earliest window that contains the moment, as core's Budget.IsActive finds it, or zero.
func windowEnd(b v1.Budget, at time.Time) time.Time {
	schedule, err := cron.ParseStandard("TZ=UTC " + *b.Schedule)
	if err != nil {
		return time.Time{}
	}
	if start := schedule.Next(at.UTC().Add(-b.Duration.Duration)); !start.IsZero() && !start.After(at) {
		return start.Add(b.Duration.Duration)
	}
	return time.Time{}
}
