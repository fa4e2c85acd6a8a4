package soak

import (
	"slices"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

const defaultSurgeWait = 5 * time.Minute

// A surge is the last time that a pod was released from its ReplicaSet. It is zero if that has never happened.
type surge struct {
	since time.Time
	// wait is the max-surge-wait of its pool.
	wait time.Duration
	// failedAt is when the pod was handed back, if its time had run out by then.
	failedAt time.Time
}

func (s surge) lateAt(then time.Time) bool {
	return !s.since.IsZero() && then.Sub(s.since) >= s.wait-writeLag
}

func (p *pool) surgeWait() time.Duration {
	wait, _ := time.ParseDuration(p.Annotations[apis.MaxSurgeWaitAnnotationKey])
	return lo.CoalesceOrEmpty(wait, defaultSurgeWait)
}

// released is true of a Deployment's pod with any trace of a release, so that half a hand-back does not pass for one.
func (p *pod) released() bool {
	return p.deployment != nil && (p.owner().Kind != "ReplicaSet" ||
		p.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == "" || lo.HasKey(p.Annotations, marks.SurgeReleasedAnnotationKey))
}

// deploymentOf takes a pod as it was created. It is nil unless that was by a Deployment's ReplicaSet.
func (r *Replay) deploymentOf(p *pod) *workload {
	if p.owner().Kind != "ReplicaSet" || p.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == "" {
		return nil
	}
	return r.workloadNamed(p.Labels["app"])
}

func (r *Replay) replicasOf(w *workload) []*pod {
	return where(r.pods, func(p *pod) bool { return p.deployment == w && p.active() })
}

// trackSurge takes a Deployment's pod before and after a write.
func (r *Replay) trackSurge(before, p *pod) {
	if p.ready() && (!before.ready() || p.readyAt.IsZero()) {
		p.readyAt = r.now
	}
	if !p.readyAt.IsZero() && r.struck(p.Spec.NodeName) {
		p.deployment.struckAt = r.now
	}
	switch {
	case p.released() && !before.released():
		p.surge, p.deployment.surged = surge{since: r.now, wait: r.poolFor(p).surgeWait()}, true
		r.note("%s released on %s", p.Name, p.Spec.NodeName)
	case before.released() && !p.released():
		r.note("%s handed back", p.Name)
		r.report.Seen[HandedBack]++
		if p.surge.lateAt(r.now) {
			p.surge.failedAt = r.now
		}
		// The next try may need another replacement. A hand-back without a cause earns none, or a loop would pass.
		if p.surge.lateAt(r.now) || r.lately(p.deployment.upsetAt) {
			p.launches = max(0, p.launches-1)
		}
	}
	r.checkOwner(before, p)
}

// struck reports whether a node is NotReady, or is removed by others than Karpenter.
func (r *Replay) struck(node string) bool {
	return !r.nodeNamed(node).ready() || slices.ContainsFunc(r.lost, func(m *machine) bool { return m.Status.NodeName == node })
}

// asksForSurge reports whether the pod has asked for one all the time since then.
func (r *Replay) asksForSurge(p *pod, since time.Time) bool {
	if p.deployment == nil {
		return false
	}
	if value, set := p.Annotations[apis.SurgeAnnotationKey]; set {
		return value == "true"
	}
	single := lo.EveryBy(p.deployment.sizes, func(s size) bool { return s.replicas == 1 || !s.until.IsZero() && s.until.Before(since) })
	return single && r.poolFor(p).Annotations[apis.SurgeSingleReplicasAnnotationKey] == "true"
}

// checkSurge judges a healthy pod that has been deleted, or has lost its Node.
func (r *Replay) checkSurge(stopped *pod) {
	m, w := r.machineOn(stopped.Spec.NodeName), stopped.deployment
	if w == nil || m == nil || !m.leaving || m.lost {
		return
	}
	if slices.ContainsFunc(r.replicasOf(w), func(p *pod) bool { return p != stopped && r.healthy(p) }) {
		if stopped.released() {
			r.note("%s has made way for its successor", stopped.Name)
			r.countIn(r.poolOf(m), Surged)
		}
		return
	}
	// The delete is Karpenter's last chance to keep the pod, however long the drain then takes.
	deletedAt := lo.CoalesceOrEmpty(m.deletedAt, r.now)
	known := deletedAt.Add(-noticeTime)
	if !r.asksForSurge(stopped, known) {
		return
	}
	var excuse string
	switch {
	case w.rolling || w.upsetAt.After(known):
		excuse = "its Deployment was rolled, scaled down or deleted"
	case w.struckAt.After(known):
		excuse = "a node of its Deployment was lost or NotReady"
	case !stopped.released() && stopped.readyAt.After(known):
		excuse = "it had only just become Ready"
	case m.scaledDown && (stopped.released() && stopped.surge.lateAt(deletedAt) || stopped.surge.failedAt.After(known)):
		excuse = "its surge ran out of time in a static scale-down"
	case m.scaledDown && (surge{since: m.decidedAt, wait: r.poolOf(m).surgeWait()}).lateAt(deletedAt):
		excuse = "its node's static scale-down waited for max-surge-wait"
	default:
		r.violate(SurgeGap, "%s was stopped on %s, and its Deployment has no other Ready pod", stopped.Name, m.Name)
		return
	}
	r.note("%s leaves a gap, but %s", stopped.Name, excuse)
	r.report.Seen[GapExcused]++
}

// isScaleDown is for a machine that has just been deleted. A scale-down can take one whose drift was given up a moment ago.
func (r *Replay) isScaleDown(m *machine) bool {
	p := r.poolOf(m)
	return p.static() && (m.reason == "" || !m.is(v1.ConditionTypeDisruptionReason) && r.committed(m))
}
