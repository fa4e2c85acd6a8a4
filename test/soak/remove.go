package soak

import (
	"encoding/json"
	"slices"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
)

// trackRequest knows a `kubectl scaledown remove` by its last write, which gives the pool the replicas and the generation
// that the marks on the named NodeClaims have announced. What becomes of the marks afterwards changes nothing: only
// raising replicas takes the request back.
func (r *Replay) trackRequest(p *pool, before *v1.NodePool) {
	change := lo.FromPtr(p.Spec.Replicas) - lo.FromPtr(before.Spec.Replicas)
	if change != 0 {
		r.note("%s scaled to %d", p.Name, *p.Spec.Replicas)
	}
	switch {
	case change > 0:
		p.shrunkByName = false
		for _, m := range r.members(p) {
			if m.named {
				m.named, m.sparedAt = false, r.now
			}
		}
	case change < 0 && slices.ContainsFunc(r.members(p), p.announcedBy):
		p.shrunkByName = true
		r.report.Seen[RemoveRequested]++
		for _, m := range r.members(p) {
			// A scale-down that waits for a surge is past recall long before its delete.
			m.goingAnyway = r.committed(m)
			if p.announcedBy(m) {
				m.named = true
				r.note("%s named", m.Name)
			}
		}
	}
}

// announcedBy reports whether the machine has the mark of a request for just this version of the pool.
func (p *pool) announcedBy(m *machine) bool {
	var mark struct{ Replicas, Generation int64 }
	err := json.Unmarshal([]byte(m.Annotations[marks.RemoveRequestedAnnotationKey]), &mark)
	return err == nil && mark.Generation == p.Generation && mark.Replicas == *p.Spec.Replicas
}

// checkNamed judges a static scale-down. An unnamed node may still go if the pool has too many without the named ones.
func (r *Replay) checkNamed(deleted *machine) {
	p := r.poolOf(deleted)
	if !p.shrunkByName || deleted.named || deleted.goingAnyway {
		return
	}
	undeleted := lo.Reject(r.members(p), func(m *machine, _ int) bool { return m.deleted() })
	unnamed := lo.Reject(lo.Union(undeleted, r.justLost(p)), func(m *machine, _ int) bool { return m.named })
	if int64(len(unnamed)) < *p.Spec.Replicas {
		r.violate(UnnamedNodeWent, "without %s, only %v are to stay for %d replicas", deleted.Name, names(unnamed), *p.Spec.Replicas)
	}
}
