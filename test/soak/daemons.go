package soak

import (
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

type daemonSet struct {
	*appsv1.DaemonSet
	createdAt time.Time
}

// A gap is a live node without the pod of a DaemonSet that selects it.
type gap struct {
	node      *node
	daemonSet daemonSet
}

func (g gap) finding() Finding {
	return Finding{DaemonMissing, fmt.Sprintf("%s has no pod of %s", g.node.Name, g.daemonSet.Name)}
}

// shutOut means that the gap lasts as long as the node stays closed.
func (g gap) shutOut() bool {
	taint, _ := g.node.taint(apis.AwaitingCompletionTaintKey)
	return taint.Effect == corev1.TaintEffectNoSchedule && !slices.ContainsFunc(g.daemonSet.Spec.Template.Spec.Tolerations, func(t corev1.Toleration) bool {
		return t.Key == "" || t.Key == taint.Key
	})
}

func (r *Replay) applyDaemonSet(object *appsv1.DaemonSet, gone bool) {
	r.daemonSets[object.Name] = daemonSet{object, lo.CoalesceOrEmpty(r.daemonSets[object.Name].createdAt, r.now)}
	if gone {
		delete(r.daemonSets, object.Name)
	}
}

func (r *Replay) gaps() []gap {
	var gaps []gap
	for _, n := range r.liveNodes() {
		pods := r.podsOn(n.Name)
		for _, set := range where(r.daemonSets, func(set daemonSet) bool { return selects(set.Spec.Template.Spec.NodeSelector, n) }) {
			if !slices.ContainsFunc(pods, func(p *pod) bool { return p.active() && p.owner().UID == set.UID }) {
				gaps = append(gaps, gap{n, set})
			}
		}
	}
	return gaps
}
