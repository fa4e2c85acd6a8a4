package soak

import (
	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

func (r *Replay) onCompletion(p *pod) bool {
	pool := r.poolFor(p)
	byPool := pool != nil && pool.Annotations[apis.JobsRunToCompletionAnnotationKey] == "true" && p.owner().Kind == "Job"
	return byPool || p.Annotations[apis.SafeToEvictAnnotationKey] == apis.OnCompletion
}

func (r *Replay) jobsOn(node string) []*pod {
	return lo.Filter(r.podsOn(node), func(p *pod, _ int) bool { return p.job })
}

func (r *Replay) applyJob(job *pod, justBound bool) {
	n, owner := r.nodeNamed(job.Spec.NodeName), job.Labels[batchv1.JobNameLabel]
	if owner != "" {
		r.podsByJob[owner] = lo.Union(r.podsByJob[owner], []string{job.Name})
	}
	disruption := job.condition(corev1.DisruptionTarget)
	switch {
	case job.Status.Phase == corev1.PodSucceeded:
		r.report.Seen[JobSucceeded]++
		if n.tainted(apis.AwaitingCompletionTaintKey) {
			r.report.Seen[JobAwaited]++
		}
	case job.active() && justBound && r.pastDraining(n):
		// A scheduler whose cache is behind can do this, and no autoscaler can prevent it.
		r.note("%s bound to %s after its drain", job.Name, job.Spec.NodeName)
	case job.active():
		return
	case !job.bound():
		r.note("%s deleted while pending", job.Name)
	case disruption.Reason == corev1.PodReasonPreemptionByScheduler:
		r.note("%s preempted on %s", job.Name, n.Name)
	case len(r.podsByJob[owner]) > 1 && disruption.Type == "":
		// A Job whose request was cut off by an outage creates its pod twice, and then deletes one.
		r.note("%s deleted as a duplicate", job.Name)
	default:
		r.checkDeadline(job, n)
	}
	r.endJob(job)
}

// checkStranded judges a job whose Node has gone from under it.
func (r *Replay) checkStranded(job *pod, n *node) {
	// Core does not drain a NotReady node whose instance is gone, and to the KWOK provider a deleted Node's is. That is
	// Karpenter's fault only if it chose the node with the job in sight.
	if m := r.machineOn(n.Name); m != nil && r.maybeDown(n) && (m.lost || m.decidedAt.Sub(job.boundAt) <= noticeTime) {
		r.note("%s died with %s", job.Name, n.Name)
	} else {
		r.checkDeadline(job, n)
	}
	r.endJob(job)
}

func (r *Replay) endJob(job *pod) {
	job.job = false
	if m := r.machineOn(job.Spec.NodeName); m != nil && m.leaving {
		m.waitedUntil = r.now
	}
}

func (r *Replay) pastDraining(n *node) bool {
	m := r.machineOn(n.Name)
	return n.gone || m != nil && m.is(v1.ConditionTypeDrained)
}
