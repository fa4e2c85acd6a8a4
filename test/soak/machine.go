package soak

import (
	"time"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
)

// A machine is a NodeClaim and what its past says about it.
type machine struct {
	*v1.NodeClaim
	// reason is the last that core gave for disrupting it. The condition itself does not always last until the delete.
	reason v1.DisruptionReason
	// driftReason and domain are those that it had when it was last chosen as Drifted.
	driftReason string
	domain      domain
	// rate is the max-removal-rate under which it was last chosen with pods to evict.
	rate string
	// hurried means that it has been asked for "now", and outOfTurn that it needed no turn when it was last chosen.
	hurried, outOfTurn bool
	// pastRecall means that its removal has been committed.
	pastRecall bool
	// leaving means that its removal has been decided.
	leaving bool
	// decidedAt is when it last began to leave, and sparedAt when a decision or a `remove` was last taken back.
	decidedAt, sparedAt time.Time
	// replacedFor is the decidedAt of the last removal for which a floor has launched a node.
	replacedFor time.Time
	// deletedAt is when its NodeClaim was deleted, and scaledDown means that a static pool's scale-down did that.
	deletedAt  time.Time
	scaledDown bool
	// causes are what may have deleted it, and dueFor has the last time that it was seen due for each kind of drift.
	causes []cause
	dueFor map[cause]time.Time
	// lost means that a user, the cloud or expiry removes it, or that its pool was deleted.
	lost bool
	// named means that a `kubectl scaledown remove` stands for it.
	named bool
	// goingAnyway means that its removal was committed when the last `remove` came.
	goingAnyway bool
	// waitedUntil is when a job last ended on it.
	waitedUntil time.Time
	// owedTo names the member of its group that went first.
	owedTo string
	// stalled means that its drain has been counted as DrainStalled.
	stalled bool
}

func (m *machine) deleted() bool { return m.DeletionTimestamp != nil }

func (m *machine) condition(conditionType string) (status.Condition, bool) {
	return lo.Find(m.Status.Conditions, func(c status.Condition) bool { return c.Type == conditionType && c.IsTrue() })
}

func (m *machine) is(conditionType string) bool {
	_, found := m.condition(conditionType)
	return found
}

func names(machines []*machine) []string {
	return lo.Map(machines, func(m *machine, _ int) string { return m.Name })
}

func (r *Replay) poolOf(m *machine) *pool { return r.pools[m.Labels[v1.NodePoolLabelKey]] }

func (r *Replay) nodeOf(m *machine) *node { return r.nodeNamed(m.Status.NodeName) }

// machineOn is nil for a Node that no NodeClaim has.
func (r *Replay) machineOn(node string) *machine {
	m, _ := lo.Find(lo.Values(r.machines), func(m *machine) bool { return node != "" && m.Status.NodeName == node })
	return m
}

// justLost returns the pool's machines that others have deleted so lately that a controller may still count on them.
func (r *Replay) justLost(p *pool) []*machine {
	return lo.Filter(r.lost, func(m *machine, _ int) bool { return r.poolOf(m) == p && m.leaving && r.lately(m.decidedAt) })
}

// applyChoice is for a machine that core has just chosen to disrupt.
func (r *Replay) applyChoice(m *machine, reason v1.DisruptionReason) {
	m.reason = reason
	r.note("%s chosen as %s", m.Name, m.reason)
	m.outOfTurn = m.reason == v1.DisruptionReasonDrifted && r.mayPassTurns(m)
	r.checkStart(m)
	r.checkDisruption(m)
	if m.reason == v1.DisruptionReasonDrifted {
		r.beginReplacement(m)
	}
}

func (r *Replay) applyClaim(claim *v1.NodeClaim, gone bool) {
	m, known := r.machines[claim.Name]
	if !known {
		m = &machine{NodeClaim: &v1.NodeClaim{}}
		r.machines[claim.Name] = m
	}
	before := *m
	m.NodeClaim = claim
	if gone && !m.deleted() {
		// Without a finalizer, the delete is the only write.
		m.NodeClaim = claim.DeepCopy()
		m.DeletionTimestamp = &m.CreationTimestamp
	}
	if !known {
		r.note("%s created", m.Name)
		r.checkLaunch(m)
	}
	if m.Annotations[LostAnnotationKey] != "" || r.poolOf(m).gone || m.expired() && !before.deleted() {
		r.markLost(m)
	}
	if !before.deleted() {
		r.trackDrift(m, &before)
	}
	if m.answer().Reason != before.answer().Reason {
		r.countKept(m)
	}
	r.noteHurry(m)
	r.updateLeaving(m)
	if mark, marked := m.condition(v1.ConditionTypeDisruptionReason); marked && !before.is(v1.ConditionTypeDisruptionReason) {
		r.applyChoice(m, v1.DisruptionReason(mark.Reason))
	}
	if m.deleted() && !before.deleted() {
		m.deletedAt, m.scaledDown, m.causes = r.now, r.isScaleDown(m), r.possibleCauses(m)
		r.checkDelete(m)
	}
	if record := m.Annotations[marks.SurgeUndoneAnnotationKey]; record != "" && record != before.Annotations[marks.SurgeUndoneAnnotationKey] {
		r.note("%s has its surge undone: %s", m.Name, record)
	}
	if gone {
		r.note("%s gone", m.Name)
		if m.inFlight() {
			r.noteReplaced(m)
		}
		delete(r.machines, m.Name)
		r.departed[m.UID] = m
	}
}

func (r *Replay) markLost(m *machine) {
	if !m.lost {
		m.lost, r.lost = true, append(r.lost, m)
		r.allowRelaunch(r.poolOf(m))
	}
}

func (r *Replay) updateLeaving(m *machine) {
	was := m.leaving
	m.leaving = m.deleted() || m.is(v1.ConditionTypeDisruptionReason) || r.committed(m)
	switch {
	case m.leaving && !was:
		m.decidedAt = r.now
		r.excuseEligible()
		if !r.lately(m.sparedAt) {
			m.reason = ""
		}
		if !m.lost {
			r.checkCap(m)
		}
	case was && !m.leaving:
		m.sparedAt, m.pastRecall = r.now, false
		r.note("%s no longer chosen", m.Name)
		r.countTakenBack(m)
	}
}

func (r *Replay) checkDisruption(m *machine) {
	if !m.lost {
		r.checkBudget(m)
		r.checkFloors(m)
		r.checkEmpty(m)
	}
}

func (r *Replay) checkDelete(m *machine) {
	kind := r.kindOfRemoval(m)
	r.note("%s deleted: %s", m.Name, kind)
	r.report.Seen[kind]++
	r.checkCommit(m)
	if m.lost {
		return
	}
	r.countReplacement(m)
	r.checkGroup(m)
	switch {
	case m.reason != "":
	case r.poolOf(m).static():
		r.checkNamed(m)
	default:
		// A static pool's scale-down has no reason and heeds no budget. A dynamic pool has no such excuse.
		r.checkDisruption(m)
	}
}

func (r *Replay) kindOfRemoval(m *machine) Activity {
	switch {
	case m.expired():
		return Expired
	case m.lost:
		return lo.Ternary(r.nodeOf(m).initialized(), NodeLost, LaunchFailed)
	case m.named:
		return NamedRemoved
	case m.reason == v1.DisruptionReasonDrifted:
		return lo.Ternary(r.poolOf(m).static(), StaticDrift, Drift)
	case m.reason == v1.DisruptionReasonEmpty:
		return Emptiness
	case m.reason == v1.DisruptionReasonUnderutilized:
		return Consolidation
	default:
		return ScaledDown
	}
}
