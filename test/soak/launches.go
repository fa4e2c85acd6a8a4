package soak

import (
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// launchesPerDemand is how many launches one pod accounts for, and how many a static pool may make beyond its size. One
// would be too few for stock as well: another pod can take the new node first, and a create can be made twice.
const launchesPerDemand = 3

// checkLaunch charges each launch to a demand. A loop soon uses up its demand's share, however many others there were.
func (r *Replay) checkLaunch(launched *machine) {
	switch p := r.poolOf(launched); {
	case launched.Annotations[AddedAnnotationKey] != "":
	case p.static():
		r.chargeReplicas(launched, p)
	case r.chargeFloor(p):
	default:
		r.chargePod(launched, p)
	}
}

// chargeFloor lets a drifted machine of a pool with a floor account for one launch each time that it is chosen.
func (r *Replay) chargeFloor(p *pool) bool {
	if p.Annotations[apis.MinNodesAnnotationKey]+p.Annotations[apis.MinResourcesAnnotationKey] == "" {
		return false
	}
	m, found := lo.Find(r.members(p), func(m *machine) bool {
		return m.leaving && !m.deleted() && m.reason == v1.DisruptionReasonDrifted && !m.replacedFor.Equal(m.decidedAt)
	})
	if found {
		m.replacedFor = m.decidedAt
	}
	return found
}

func (r *Replay) chargeReplicas(launched *machine, p *pool) {
	replicas := lo.Max(lo.Map(r.recentVersions(p), func(version *v1.NodePool, _ int) int { return int(*version.Spec.Replicas) }))
	staying := lo.Reject(r.members(p), func(m *machine, _ int) bool { return m.leaving || m.named || r.lately(m.sparedAt) })
	if len(staying) <= replicas {
		return
	}
	if p.extraLaunches++; p.extraLaunches > launchesPerDemand {
		r.violate(NeedlessLaunch, "with %s, %s has %v for %d replicas, and not for the first time", launched.Name, p.Name, names(staying), replicas)
	}
}

func (r *Replay) chargePod(launched *machine, p *pool) {
	wantedAt := func(pod *pod) time.Time { return lo.Ternary(r.wantsNode(pod), r.now, pod.wantedAt) }
	demand := where(r.pods, func(pod *pod) bool { return r.poolFor(pod) == p && r.lately(wantedAt(pod)) })
	unspent := lo.Filter(demand, func(pod *pod, _ int) bool { return pod.launches < launchesPerDemand })
	if len(unspent) == 0 {
		r.violate(NeedlessLaunch, "no pod accounts for %s: those that want a node, %v, have had %d each",
			launched.Name, lo.Map(demand, func(pod *pod, _ int) string { return pod.Name }), launchesPerDemand)
		return
	}
	// The share that would lapse first is used first.
	lo.EarliestBy(unspent, wantedAt).launches++
}

// wantsNode reports whether the scheduler has found no room for the pod, or its node is being removed.
func (r *Replay) wantsNode(p *pod) bool {
	if !p.earnsNode() || !p.takesRoom() {
		return false
	}
	if !p.bound() {
		return p.condition(corev1.PodScheduled).Reason == corev1.PodReasonUnschedulable
	}
	m := r.machineOn(p.Spec.NodeName)
	return m != nil && (m.leaving || r.lately(m.sparedAt))
}

// allowRelaunch gives each demand of the pool one launch back, after something that can waste one.
func (r *Replay) allowRelaunch(p *pool) {
	p.extraLaunches = max(0, p.extraLaunches-1)
	for _, pod := range r.pods {
		if r.poolFor(pod) == p {
			pod.launches = max(0, pod.launches-1)
		}
	}
}
