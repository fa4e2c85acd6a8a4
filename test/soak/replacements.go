package soak

import (
	"slices"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Core has one reason, Drifted, for drift, age and requests. This file tells them apart, to say what a run has exercised.

func (r *Replay) requested(m *machine) bool {
	return m.Annotations[apis.ReplaceAnnotationKey] != "" || r.nodeOf(m).Annotations[apis.ReplaceAnnotationKey] != ""
}

func (r *Replay) beginReplacement(begun *machine) {
	p := r.poolOf(begun)
	drifted, _ := begun.condition(v1.ConditionTypeDrifted)
	begun.driftReason = drifted.Reason
	r.checkTurn(begun)
	r.countPassedPDBs(begun)
	booting := slices.ContainsFunc(r.members(p), func(m *machine) bool { return !m.leaving && !r.nodeOf(m).initialized() })
	besideAnother := slices.ContainsFunc(r.inFlight(p), func(m *machine) bool {
		return m != begun && !m.deleted() && r.groupOf(m) == ""
	})
	if !p.static() && booting && besideAnother {
		r.report.Seen[ParallelDrift]++
	}
}

// countReplacement is for a machine that Karpenter has deleted.
func (r *Replay) countReplacement(m *machine) {
	switch {
	case m.reason != v1.DisruptionReasonDrifted:
	case m.driftReason == apis.DriftReasonReplaceAfter:
		r.countIn(r.poolOf(m), Aged)
	case m.driftReason == apis.DriftReasonReplaceRequested:
		r.countIn(r.poolOf(m), Requested)
	}
}

// countTakenBack is for a machine that is no longer chosen.
func (r *Replay) countTakenBack(m *machine) {
	if m.reason == v1.DisruptionReasonDrifted && m.driftReason == apis.DriftReasonReplaceRequested && !r.requested(m) {
		r.countIn(r.poolOf(m), TakenBack)
	}
}

func (r *Replay) countIn(p *pool, activity Activity) {
	if p.static() {
		r.report.Seen[activity.InStaticPool()]++
	} else {
		r.report.Seen[activity.InDynamicPool()]++
	}
}
