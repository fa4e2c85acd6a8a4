package model

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/test/fixture"
)

// unrest names something that has not come to rest, and says how. The name is empty if all has.
func (w *world) unrest() (subject, what string) {
	for _, m := range w.machines {
		if what := m.unrest(); what != "" {
			return m.name, what
		}
	}
	for _, p := range w.pools {
		// Whole racks may not add up to the replicas.
		if size := len(w.machinesOf(p, (*machine).undeleted)); p.static() && (size < p.replicas() || size >= p.replicas()+p.unitSize()) {
			return p.name(), fmt.Sprintf("has %d nodes for %d replicas", size, p.replicas())
		}
	}
	for _, record := range w.records.list() {
		if !record.Status.Phase.Finished() || record.Status.Turn != nil {
			return record.Name, "is still in use, in phase " + string(record.Status.Phase)
		}
	}
	// Any write that the ledger still owes comes within this time.
	const quietFor = time.Minute
	last, _, _ := lo.FindLastIndexOf(w.trace, func(l Line) bool { return l.What != RecordPruned })
	if w.now.Sub(fixture.Now)-last.At < quietFor {
		return cmp.Or(last.About, "the controller"), "keeps changing"
	}
	return "", ""
}

func (m *machine) unrest() string {
	switch {
	case !m.running():
		return "is booting or terminating"
	case len(m.node.Spec.Taints) > 0:
		return "has the taint " + m.node.Spec.Taints[0].Key
	case inventory.IsTrue(m.claim, v1.ConditionTypeDrifted) || lo.HasKey(m.claim.Annotations, apis.ReplaceAnnotationKey):
		return "has not been replaced"
	case slices.ContainsFunc(m.pods, func(p *pod) bool { return p.service == nil || marks.IsReleased(p.object) }):
		return "has a pod that is released or has yet to end"
	default:
		return ""
	}
}
