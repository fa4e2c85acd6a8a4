package soak

import (
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// checkGroup runs when a removal is past recall: at the record on the pool, or else at the delete. All members must be
// on the record by then. That they go at some time would prove little, since in a soak every node does.
func (r *replay) checkGroup(first *machine) {
	group := r.groupOf(first)
	if group == "" || first.owedTo != "" {
		return
	}
	fellows := r.machinesWhere(func(m *machine) bool {
		return m != first && m.pool() == first.pool() && m.owedTo == "" && !m.deleted() && r.groupOf(m) == group
	})
	first.owedTo = first.Name
	if len(fellows) > 0 {
		r.report.Feats[GroupRemoved]++
	}
	for _, m := range fellows {
		m.owedTo = first.Name
		if !r.committed(m) {
			r.violate(GroupSplit, "%s is going without %s", first.Name, m.Name)
		}
	}
}

// groupOf is empty for a machine that may go by itself.
func (r *replay) groupOf(m *machine) string {
	// A replacement joins no group while the one that it replaces is there and has not begun to go.
	predecessors := strings.Split(m.Annotations[apis.SuccessorOfAnnotationKey], ",")
	if lo.SomeBy(lo.Values(r.machines), func(old *machine) bool { return slices.Contains(predecessors, string(old.UID)) && old.owedTo == "" }) {
		return ""
	}
	keys := r.pools[m.pool()].Annotations
	if keys[apis.AtomicScaleDownAnnotationKey] == "true" {
		return m.pool()
	}
	return m.Labels[keys[apis.AtomicGroupLabelAnnotationKey]]
}
