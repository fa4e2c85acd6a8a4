package savings

import (
	"context"
	"time"

	"github.com/samber/lo"
	"k8s.io/utils/clock"
)

const (
	// slowdown gives the simulations one second in 400. On a fast machine, more would add over a tenth to the CPU of a
	// controller with 300 nodes.
	slowdown = 400
	// burst is how much simulation a rest can save up, which lets a small cluster have its figures at once.
	burst = 2 * time.Second
)

// throttle bounds the share of time that is spent on work whose length is known only afterwards.
type throttle struct {
	clock clock.Clock
	// paidUntil is when the work so far has been made up for.
	paidUntil time.Time
}

func (t *throttle) wait(ctx context.Context) error {
	if rest := t.paidUntil.Sub(t.clock.Now()); rest > 0 {
		select {
		case <-ctx.Done():
		case <-t.clock.After(rest):
		}
	}
	return ctx.Err()
}

// charge counts the work that began then and has just ended.
func (t *throttle) charge(start time.Time) {
	t.paidUntil = lo.Latest(t.paidUntil, start.Add(-slowdown*burst)).Add(slowdown * t.clock.Since(start))
}
