package soak

import (
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// checkGroup runs when a removal is past recall: at its committed record, or else at the delete. All members must be
// on the record by then. That they go at some time would prove little, since in a soak every node does.
func (r *Replay) checkGroup(first *machine) {
	p, group := r.poolOf(first), r.groupOf(first)
	if group == "" || first.owedTo != "" {
		return
	}
	others := lo.Filter(r.members(p), func(m *machine, _ int) bool {
		accountedFor := m == first || m.owedTo != "" || m.deleted() || m.lost
		return !accountedFor && r.groupOf(m) == group
	})
	first.owedTo = first.Name
	if len(others) > 0 {
		r.report.Seen[GroupRemoved]++
	}
	for _, m := range others {
		switch {
		case r.committed(m):
			m.owedTo = first.Name
		case !r.cameTooLate(m, first) && !r.cameTooLate(first, m):
			m.owedTo = first.Name
			r.violate(GroupSplit, "%s is going without %s", first.Name, m.Name)
		}
	}
}

// groupOf is empty for a machine that may go by itself.
func (r *Replay) groupOf(m *machine) string {
	// A replacement joins no group while the one that it replaces is there and has not begun to go.
	predecessors := strings.Split(m.Annotations[marks.SuccessorOfAnnotationKey], ",")
	if lo.SomeBy(lo.Values(r.machines), func(old *machine) bool { return slices.Contains(predecessors, string(old.UID)) && old.owedTo == "" }) {
		return ""
	}
	p := r.poolOf(m)
	if p.Annotations[apis.AtomicScaleDownAnnotationKey] == "true" {
		return p.Name
	}
	return m.Labels[p.Annotations[apis.AtomicGroupLabelAnnotationKey]]
}

// cameTooLate reports whether the newcomer is in a group of its own: it was not there yet, or still starting, when the
// other was closed or chosen.
func (r *Replay) cameTooLate(newcomer, other *machine) bool {
	var settledAt time.Time
	switch {
	case r.maybeWaiting(r.nodeOf(other)):
		settledAt = r.nodeOf(other).closedAt
	case other.leaving:
		settledAt = other.decidedAt
	default:
		return false
	}
	n := r.nodeOf(newcomer)
	launchedTogether := newcomer.CreationTimestamp.Sub(other.CreationTimestamp.Time).Abs() <= time.Second
	return !launchedTogether && (!n.initialized() || settledAt.Sub(n.initializedAt) <= writeLag)
}
