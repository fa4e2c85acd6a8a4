package soak

import (
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// A stall is a state that is wrong only if it lasts, such as a pending pod. It is timed by the leader's Lease, so that
// neither an outage nor a starved machine counts against the controller.
const (
	stallLimit = 3 * time.Minute
	// answerLimit is how long the DisruptionBlocked condition may fail to say what keeps a node.
	answerLimit = 2 * time.Minute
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
	// A stall that is not asked about in this pass has ended, and its time starts again if it comes back.
	stalledAt := map[Finding]time.Duration{}
	lasted := func(stall Finding) time.Duration {
		stalledAt[stall] = lo.ValueOr(r.stalledAt, stall, r.leader.worked)
		return r.leader.worked - stalledAt[stall]
	}
	check := func(stall Finding, limit time.Duration, hopeless bool) {
		if (lasted(stall) > limit || hopeless) && !slices.Contains(r.reported, stall) {
			r.reported = append(r.reported, stall)
			r.violate(stall.Fault, "%s", stall.Detail)
		}
	}
	for _, stall := range r.pendingPods() {
		check(stall, stallLimit, false)
	}
	for _, gap := range r.gaps() {
		check(gap.finding(), stallLimit, gap.shutOut() && !r.lately(gap.daemonSet.createdAt))
	}
	for _, stall := range r.eligibleInVain() {
		check(stall, answerLimit, false)
	}
	// A group's record rightly stays unfinished until its last member has gone.
	for _, stall := range r.unrecorded(func(*v1alpha1.NodeRemoval) bool { return true }) {
		check(stall, answerLimit, false)
	}
	for _, stall := range r.closedOutOfTurn() {
		check(stall, noticeTime, false)
	}
	for _, m := range r.waitingInVain() {
		check(Finding{TurnNeverComes, m.Name + " waits for its turn, and no node of its pool is ahead"}, answerLimit+pauseOf(r.poolOf(m).NodePool), false)
	}
	for _, o := range r.orphans() {
		check(o.finding, o.limit, false)
	}
	for _, d := range r.drains() {
		if !d.explained() {
			check(Finding{DrainUnexplained, d.position()}, answerLimit, false)
		}
		if lasted(Finding{Detail: d.position()}) > answerLimit {
			r.countStalled(d)
		}
	}
	r.stalledAt = stalledAt
}
