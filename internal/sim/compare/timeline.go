package compare

import "time"

// span is a stretch of time. A zero from means that it never began, and a zero to that it has not ended.
type span struct{ from, to time.Time }

func (s span) contains(t time.Time) bool {
	return !s.from.IsZero() && !t.Before(s.from) && (s.to.IsZero() || t.Before(s.to))
}

// overlap returns how much of the span lies within a window, which must have ended.
func (s span) overlap(window span) time.Duration {
	if s.from.IsZero() {
		return 0
	}
	if s.from.After(window.from) {
		window.from = s.from
	}
	if !s.to.IsZero() && s.to.Before(window.to) {
		window.to = s.to
	}
	return max(0, window.to.Sub(window.from))
}

// nodeLife is a NodeClaim from its launch until it is gone, which is what a cloud bills.
type nodeLife struct {
	span
	milliCPU    int64
	hourlyPrice float64
	// inFlight are the times at which it counted against a disruption budget. There are several if a removal was abandoned.
	inFlight []span
}

// podLife is a pod from its creation until it ends or its deletion begins.
type podLife struct {
	span
	started, evicted time.Time
	milliCPU         int64
	// phase is that of a seeded job, or 0.
	phase int
	// replaceable says that another pod takes its place after an eviction.
	replaceable bool
}

func (p podLife) running() span { return span{from: p.started, to: p.to} }

// timeline is everything that happened on one cluster.
type timeline struct {
	nodes       []nodeLife
	pods        []podLife
	jobFailures []time.Time
	// outages are the times at which a Deployment had no ready replica. Those of different Deployments may overlap.
	outages []span
}
