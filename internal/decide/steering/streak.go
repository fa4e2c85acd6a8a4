package steering

import (
	"time"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
)

// streak holds back a change until it has been called for over some time. It follows how many nodes, not which: as
// jobs come and go, the emptiest node keeps changing while the surplus stays.
type streak struct {
	samples []sample
	// dipSince is when the change ceased to be called for, or zero.
	dipSince time.Time
}

type sample struct {
	at    time.Time
	count int
}

// confirm returns as many of the first units as every pass in the period has called for. Passes that call for none
// do not count, unless that goes on for as long as the tolerance.
func (s *streak) confirm(units []pack.Unit, now time.Time, period, tolerance time.Duration) []pack.Unit {
	if len(units) == 0 && s.dipSince.IsZero() {
		s.dipSince = now
	}
	if !s.dipSince.IsZero() && now.Sub(s.dipSince) >= tolerance {
		s.samples = nil
	}
	if len(units) == 0 {
		return nil
	}
	s.samples, s.dipSince = append(s.samples, sample{at: now, count: len(units)}), time.Time{}
	for len(s.samples) > 1 && now.Sub(s.samples[1].at) >= period {
		s.samples = s.samples[1:]
	}
	if now.Sub(s.samples[0].at) < period {
		return nil
	}
	confirmed := lo.MinBy(s.samples, func(a, b sample) bool { return a.count < b.count }).count
	for i := range s.samples {
		s.samples[i].count -= confirmed
	}
	return units[:confirmed]
}
