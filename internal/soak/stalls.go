package soak

import (
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
)

// A stall is a state that is wrong only if it lasts, such as a pending pod. It is timed by the leader's Lease, so that
// neither an outage nor a starved machine counts against the controller.
const (
	stallLimit = 3 * time.Minute
	// renewalPeriod is how often a healthy leader writes its Lease, rounded up.
	renewalPeriod = 3 * time.Second
)

type leader struct {
	identity  string
	renewedAt time.Time
	// worked is the time for which there has been one.
	worked time.Duration
}

func (r *Replay) applyLease(lease *coordinationv1.Lease) {
	identity := lo.FromPtr(lease.Spec.HolderIdentity)
	if identity == "" {
		return
	}
	if identity != r.leader.identity {
		r.note("a new leader")
		// It abandons the replacements that were under way.
		for _, p := range r.pools {
			r.allowRelaunch(p)
		}
	}
	r.leader = leader{identity, r.now, r.leader.worked + min(r.now.Sub(r.leader.renewedAt), renewalPeriod)}
	maps.DeleteFunc(r.pods, func(_ string, p *pod) bool { return p.gone() && !r.lately(p.goneAt) })
	r.checkStalls()
}

func (r *Replay) checkStalls() {
	stalledAt := map[Finding]time.Duration{}
	check := func(stall Finding, hopeless bool) {
		since := lo.ValueOr(r.stalledAt, stall, r.leader.worked)
		stalledAt[stall] = since
		if (hopeless || r.leader.worked-since > stallLimit) && !slices.Contains(r.reported, stall) {
			r.reported = append(r.reported, stall)
			r.violate(stall.Fault, "%s", stall.Detail)
		}
	}
	for _, stall := range r.pendingPods() {
		check(stall, false)
	}
	for _, gap := range r.gaps() {
		check(gap.finding(), gap.shutOut() && !r.lately(gap.daemonSet.createdAt))
	}
	r.stalledAt = stalledAt
}
