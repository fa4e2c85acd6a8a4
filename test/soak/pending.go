package soak

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// pendingPods finds those that their pool could hold.
func (r *Replay) pendingPods() []Finding {
	live := r.liveNodes()
	pending := where(r.pods, func(p *pod) bool { return p.active() && !p.bound() && p.earnsNode() && r.couldHold(p, live) })
	return lo.Map(pending, func(p *pod, _ int) Finding {
		return Finding{PodPending, fmt.Sprintf("%s is pending, though %s could hold it", p.Name, r.poolFor(p).Name)}
	})
}

// couldHold takes it that a new node meets any spread or anti-affinity, which the soak uses only in dynamic pools.
func (r *Replay) couldHold(p *pod, live []*node) bool {
	pool, terms := r.poolFor(p), affinityTerms(p)
	switch {
	case pool == nil || pool.gone:
		return false
	case len(terms) > 0:
		// A closed node must reopen for it.
		return slices.ContainsFunc(live, func(n *node) bool { return r.fits(p, n) && r.meets(terms, n) })
	case pool.static():
		return slices.ContainsFunc(live, func(n *node) bool { return r.fits(p, n) && !n.closed() })
	default:
		return true
	}
}

func (r *Replay) fits(p *pod, n *node) bool {
	used := lo.SumBy(r.podsOn(n.Name), (*pod).milliCPU)
	return selects(p.Spec.NodeSelector, n) && used+p.milliCPU() <= n.Status.Allocatable.Cpu().MilliValue()
}

// meets takes every term to be about the hostname.
func (r *Replay) meets(terms []corev1.PodAffinityTerm, n *node) bool {
	return lo.EveryBy(terms, func(term corev1.PodAffinityTerm) bool {
		selector := lo.Must(metav1.LabelSelectorAsSelector(term.LabelSelector))
		return slices.ContainsFunc(r.podsOn(n.Name), func(p *pod) bool { return p.active() && selector.Matches(labels.Set(p.Labels)) })
	})
}

func affinityTerms(p *pod) []corev1.PodAffinityTerm {
	return lo.FromPtr(lo.FromPtr(p.Spec.Affinity).PodAffinity).RequiredDuringSchedulingIgnoredDuringExecution
}

func selects(nodeSelector map[string]string, n *node) bool {
	return labels.SelectorFromSet(nodeSelector).Matches(labels.Set(n.Labels))
}
