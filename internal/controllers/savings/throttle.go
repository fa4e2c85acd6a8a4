package savings

import (
	"context"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/clock"
)

const (
	// slowdown gives the simulations one second in 400. On a fast machine, more would add over a tenth to the CPU of a
	// controller with 300 nodes.
	slowdown = 400
	// burst is how much simulation a rest can save up, which lets a small cluster have its figures at once.
	burst = 2 * time.Second
	// token is the amount of work that the limiter counts in.
	token = time.Microsecond
)

// throttle bounds the share of time that is spent on work whose length is known only afterwards.
type throttle struct {
	clock   clock.Clock
	limiter *rate.Limiter
}

func newThrottle(clk clock.Clock) throttle {
	return throttle{clock: clk, limiter: rate.NewLimiter(rate.Every(slowdown*token), int(burst/token))}
}

// wait returns once the work so far has been made up for.
func (t throttle) wait(ctx context.Context) error {
	now := t.clock.Now()
	if rest := t.limiter.ReserveN(now, 0).DelayFrom(now); rest > 0 {
		select {
		case <-ctx.Done():
		case <-t.clock.After(rest):
		}
	}
	return ctx.Err()
}

// charge counts the work that began at start and has just ended. The limiter takes no more than its burst at once.
func (t throttle) charge(start time.Time) {
	for work := t.clock.Since(start); work > 0; work -= burst {
		t.limiter.ReserveN(start, int(min(work, burst)/token))
	}
}
