package steering

import (
	"time"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
)

// streak holds back a change until it has been called for over some time. It follows how many nodes, not which: as
// jobs come and go, the emptiest node keeps changing while the surplus stays.
type streak []sample

type sample struct {
	at    time.Time
	count int
}

// confirm returns as many of the first units as every pass in the period has called for.
func (s *streak) confirm(units []pack.Unit, now time.Time, period time.Duration) []pack.Unit {
	if len(units) == 0 {
		*s = nil
		return nil
	}
	samples := *s
	samples = append(samples, sample{at: now, count: len(units)})
	for len(samples) > 1 && now.Sub(samples[1].at) >= period {
		samples = samples[1:]
	}
	*s = samples
	if now.Sub(samples[0].at) < period {
		return nil
	}
	confirmed := lo.MinBy(samples, func(a, b sample) bool { return a.count < b.count }).count
	for i := range samples {
		samples[i].count -= confirmed
	}
	return units[:confirmed]
}
