package soak

import (
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// A domain is a part of a pool that has a turn to itself: a value of its rollout-domain-label, which is empty for the
// nodes without it, or a group whose members differ in that.
type domain struct{ value, group string }

func (d domain) String() string {
	return lo.Ternary(d.group == "", fmt.Sprintf("domain %q", d.value), "group "+d.group)
}

// progress is how far a pool's replacements have got. It follows from the NodeClaims, and not from the record of the turn.
type progress struct {
	// last is the domain of the replaced NodeClaim that went last, and goneAt is when it did.
	last   domain
	goneAt time.Time
	// sincePause counts those that have gone since the pool last paused.
	sincePause int
}

func (p *pool) domainLabel() string { return p.Annotations[apis.RolloutDomainLabelAnnotationKey] }

func pauseOf(nodePool *v1.NodePool) time.Duration {
	pause, _ := time.ParseDuration(nodePool.Annotations[apis.RolloutPauseAnnotationKey])
	return pause
}

func (r *Replay) domainOf(m *machine) domain {
	p, group := r.poolOf(m), r.groupOf(m)
	valueOf := func(m *machine) string {
		return lo.CoalesceOrEmpty(r.nodeOf(m).Labels[p.domainLabel()], m.Labels[p.domainLabel()])
	}
	if group != "" && slices.ContainsFunc(r.members(p), func(other *machine) bool {
		return !other.deleted() && r.groupOf(other) == group && valueOf(other) != valueOf(m)
	}) {
		return domain{group: group}
	}
	return domain{value: valueOf(m)}
}

// inFlight is true from when drift, age or a request takes the machine in a turn until its NodeClaim is gone.
func (m *machine) inFlight() bool {
	// Without its DisruptionReason, it may have been spared and then deleted for another cause.
	stillChosen := m.is(v1.ConditionTypeDisruptionReason) || !m.lost && m.is(v1.ConditionTypeDrifted)
	return m.leaving && m.reason == v1.DisruptionReasonDrifted && stillChosen && !m.outOfTurn
}

func (r *Replay) inFlight(p *pool) []*machine {
	return lo.Filter(r.members(p), func(m *machine, _ int) bool { return m.inFlight() })
}

// checkTurn judges a replacement that begins.
func (r *Replay) checkTurn(begun *machine) {
	p := r.poolOf(begun)
	begun.domain = r.domainOf(begun)
	if begun.outOfTurn {
		return
	}
	if p.domainLabel() == "" {
		r.checkBatch(begun)
		return
	}
	if other, found := lo.Find(r.inFlight(p), func(m *machine) bool { return m.domain != begun.domain }); found {
		r.violate(DomainsOverlap, "%s of %s is chosen while %s of %s is being replaced", begun.Name, begun.domain, other.Name, other.domain)
	}
	if slices.ContainsFunc(r.members(p), func(m *machine) bool {
		return m.is(v1.ConditionTypeDrifted) && !m.leaving && r.domainOf(m) != begun.domain
	}) {
		r.countIn(p, TurnTaken)
	}
	if begun.domain != p.progress.last {
		r.checkPause(begun)
	}
}

func (r *Replay) checkBatch(begun *machine) {
	p := r.poolOf(begun)
	taken := len(r.inFlight(p))
	if p.progress.sincePause > 0 && p.progress.sincePause+taken > r.largestBudget(p) {
		r.checkPause(begun)
	}
	if taken == 1 && r.now.Sub(p.progress.goneAt) >= r.shortestPause(p)-writeLag {
		p.progress.sincePause = 0
	}
}

func (r *Replay) shortestPause(p *pool) time.Duration {
	return lo.Min(lo.Map(r.recentVersions(p), func(version *v1.NodePool, _ int) time.Duration { return pauseOf(version) }))
}

// checkPause judges the first replacement of a turn.
func (r *Replay) checkPause(begun *machine) {
	p := r.poolOf(begun)
	pause, waited := r.shortestPause(p), r.now.Sub(p.progress.goneAt)
	drifted, old := begun.condition(v1.ConditionTypeDrifted)
	switch {
	case pause == 0:
	case waited < pause-writeLag:
		r.violate(PauseCutShort, "%s is chosen %s into a rollout-pause of %s", begun.Name, waited, pause)
	case old && drifted.LastTransitionTime.Time.Before(p.progress.goneAt):
		r.countIn(p, PauseKept)
	}
}

// noteReplaced is for a machine that was in flight, and has gone.
func (r *Replay) noteReplaced(m *machine) {
	done := &r.poolOf(m).progress
	done.last, done.goneAt = m.domain, r.now
	done.sincePause++
}

// closedOutOfTurn finds the drifted nodes that wait for their jobs while another domain is being replaced. It leaves
// out static pools, which also close nodes to shrink.
func (r *Replay) closedOutOfTurn() []Finding {
	closed := where(r.machines, func(m *machine) bool {
		p := r.poolOf(m)
		return p.domainLabel() != "" && !p.static() && !m.leaving && m.is(v1.ConditionTypeDrifted) && r.nodeOf(m).closed() && !r.mayPassTurns(m)
	})
	return lo.FilterMap(closed, func(m *machine, _ int) (Finding, bool) {
		own := r.domainOf(m)
		return Finding{DomainsOverlap, fmt.Sprintf("%s of %s stays closed while another is being replaced", m.Name, own)},
			slices.ContainsFunc(r.inFlight(r.poolOf(m)), func(other *machine) bool { return other.domain != own })
	})
}

func (m *machine) awaitsTurn() bool {
	return slices.Contains([]apis.Reason{apis.ReasonAwaitingRolloutTurn, apis.ReasonRolloutPaused, apis.ReasonRolloutStuck}, apis.Reason(m.answer().Reason))
}

// waitingInVain returns the machines that say that they wait for their turn, while none of their pool is ahead of them.
func (r *Replay) waitingInVain() []*machine {
	ahead := func(m *machine) bool { return m.leaving || m.is(v1.ConditionTypeDrifted) && !m.awaitsTurn() }
	return where(r.machines, func(m *machine) bool { return m.awaitsTurn() && !slices.ContainsFunc(r.members(r.poolOf(m)), ahead) })
}

// unreplaced lists what is left of the rollouts.
func (r *Replay) unreplaced() []string {
	left := names(where(r.machines, func(m *machine) bool { return m.is(v1.ConditionTypeDrifted) || r.requested(m) || m.awaitsTurn() }))
	for _, record := range where(r.records, func(record *v1alpha1.NodeRemoval) bool { return record.Status.Turn != nil }) {
		left = append(left, record.Spec.NodePool)
	}
	return left
}
