package soak

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// leftovers lists what keeps the cluster from being at rest.
func (r *replay) leftovers() []Finding {
	var findings []Finding
	add := func(fault Fault, format string, args ...any) {
		findings = append(findings, Finding{fault, fmt.Sprintf(format, args...)})
	}
	for _, name := range slices.Sorted(maps.Keys(r.pools)) {
		pool := r.pools[name]
		members := r.machinesWhere(func(m *machine) bool { return m.pool() == name })
		if replicas := pool.Spec.Replicas; replicas != nil && int64(len(members)) != *replicas {
			add(WrongSize, "%s has %v for %d replicas", name, names(members), *replicas)
		}
		if pool.Annotations[apis.RemovingAnnotationKey] != "" {
			add(Unfinished, "%s still has %s", name, apis.RemovingAnnotationKey)
		}
		for _, m := range members {
			switch {
			case m.owedTo != "" && !m.deleted():
				add(GroupSplit, "%s has outlived the removal of %s", m.Name, m.owedTo)
			case m.leaving:
				add(Unfinished, "%s is still leaving", m.Name)
			case !r.initialized(m):
				add(Unfinished, "%s is still starting", m.Name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.nodes)) {
		for _, key := range []string{apis.AwaitingCompletionTaintKey, v1.DisruptedTaintKey} {
			if hasTaint(r.nodes[name], key) {
				add(TaintLeft, "%s has %s", name, key)
			}
		}
	}
	for _, name := range sets.List(r.pending.Union(sets.KeySet(r.jobs))) {
		add(Unfinished, "%s has not ended", name)
	}
	return findings
}
