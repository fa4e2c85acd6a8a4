package soak

import (
	"slices"
	"time"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// A cause is what took a machine, in the words of a record. The checker works it out from what the soak did and from
// core's conditions, and never from the record.
type cause string

const (
	causeScaledDown cause = "ScaledDown"
	causeDrifted    cause = "Drifted"
	causeAged       cause = "Aged"
	causeRequested  cause = "Requested"
	causeExpired    cause = "Expired"
	causeDeleted    cause = "Deleted"
)

// method is the same for the three causes that core calls drift.
func (c cause) method() cause {
	if c == causeAged || c == causeRequested {
		return causeDrifted
	}
	return c
}

// expired reports whether the NodeClaim was deleted at or after the end of its expireAfter.
func (m *machine) expired() bool {
	lifetime := m.Spec.ExpireAfter.Duration
	return m.deleted() && lifetime != nil && !m.DeletionTimestamp.Time.Before(m.CreationTimestamp.Add(*lifetime))
}

// trackDrift collects what the machine has been due for, from just before it was chosen until its delete.
func (r *Replay) trackDrift(m, before *machine) {
	if !m.leaving {
		m.dueFor = lo.PickBy(m.dueFor, func(_ cause, until time.Time) bool { return r.lately(until) })
	}
	byReason := map[string]cause{apis.DriftReasonReplaceAfter: causeAged, apis.DriftReasonReplaceRequested: causeRequested}
	for _, version := range []*machine{before, m} {
		if drifted, due := version.condition(v1.ConditionTypeDrifted); due {
			m.dueFor = lo.Assign(m.dueFor, map[cause]time.Time{lo.ValueOr(byReason, drifted.Reason, causeDrifted): r.now})
		}
	}
}

// possibleCauses is for a machine that has just been deleted. A write does not say who made it, so there are several
// where two parties were about to delete it at once.
func (r *Replay) possibleCauses(m *machine) []cause {
	var causes []cause
	if m.expired() {
		causes = append(causes, causeExpired)
	}
	if m.Annotations[LostAnnotationKey] != "" || r.poolOf(m).gone || m.lost && !m.expired() {
		causes = append(causes, causeDeleted)
	}
	chosen := m.is(v1.ConditionTypeDisruptionReason)
	if m.reason != "" && (!m.lost || chosen || r.committed(m)) {
		causes = append(causes, cause(m.reason))
	}
	if r.poolOf(m).static() && !chosen && (!m.lost || r.committed(m) || r.maybeSurplus(m)) {
		causes = append(causes, causeScaledDown)
	}
	if len(causes) == 0 {
		// Core itself deletes a NodeClaim whose machine it cannot find.
		return []cause{causeDeleted}
	}
	return causes
}

// maybeSurplus reports whether a controller may take a static pool for larger than its replicas, with this machine.
func (r *Replay) maybeSurplus(deleted *machine) bool {
	p := r.poolOf(deleted)
	size := lo.CountBy(r.members(p), func(m *machine) bool { return m == deleted || !m.deleted() })
	return slices.ContainsFunc(r.recentVersions(p), func(version *v1.NodePool) bool { return int64(size) > *version.Spec.Replicas })
}

// checkCause wants the record's method to have taken every machine. A group is replaced for what any one member is due.
func (r *Replay) checkCause(record *v1alpha1.NodeRemoval, machines []*machine) {
	given := cause(record.Spec.Cause)
	var dueFor []cause
	for _, m := range machines {
		if !slices.Contains(m.causes, given.method()) {
			r.violate(WrongCause, "%s gives the cause %s, but %s went as %v", record.Name, given, m.Name, m.causes)
			return
		}
		dueFor = lo.Union(dueFor, lo.Keys(m.dueFor))
	}
	if given.method() == causeDrifted && len(dueFor) > 0 && !slices.Contains(dueFor, given) {
		slices.Sort(dueFor)
		r.violate(WrongCause, "%s gives the cause %s, but %v were due as %v", record.Name, given, names(machines), dueFor)
	}
}
