package trace

import (
	"time"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"
	"sigs.k8s.io/karpenter/pkg/utils/resources"
)

// podRun is all that a trace keeps of one pod of a Job.
type podRun struct {
	created, started, ended time.Time
	needs
	// standIn says that the pod is gone, and these are its Job's times.
	standIn bool
}

// needs is what a pod asks of its node. A trace has only the CPU.
type needs struct {
	cpu, memory resource.Quantity
	device      bool
}

// runsOf goes by a Job's pods while all are still there, and otherwise by its status. What still runs ends now.
func runsOf(jobs []*batchv1.Job, pods []*corev1.Pod, now time.Time) []podRun {
	byOwner := lo.GroupBy(pods, func(pod *corev1.Pod) types.UID { return lo.FromPtr(metav1.GetControllerOfNoCopy(pod)).UID })
	return lo.FlatMap(jobs, func(job *batchv1.Job, _ int) []podRun {
		own, status := byOwner[job.UID], job.Status
		if len(own) > 0 && len(own) >= int(status.Succeeded+status.Failed+status.Active) {
			return lo.FilterMap(own, func(pod *corev1.Pod, _ int) (podRun, bool) {
				return runOf(pod, endOf(job, now), now), pod.Status.StartTime != nil
			})
		}
		if status.StartTime == nil || status.Succeeded+status.Failed+status.Active == 0 {
			return nil
		}
		// As many pods as may run together stand in for all that it had.
		together := min(lo.FromPtrOr(job.Spec.Parallelism, 1), status.Succeeded+status.Failed+status.Active)
		run := podRun{
			created: status.StartTime.Time, started: status.StartTime.Time, ended: endOf(job, now),
			needs: needsOf(&corev1.Pod{Spec: job.Spec.Template.Spec}), standIn: true,
		}
		return lo.Times(int(together), func(int) podRun { return run })
	})
}

func runOf(pod *corev1.Pod, jobEnd, now time.Time) podRun {
	run := podRun{created: pod.CreationTimestamp.Time, started: lo.FromPtr(pod.Status.StartTime).Time, ended: now, needs: needsOf(pod)}
	if podutils.IsTerminal(pod) {
		ends := lo.Map(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus, _ int) time.Time { return lo.FromPtr(c.State.Terminated).FinishedAt.Time })
		run.ended = lo.CoalesceOrEmpty(lo.Latest(ends...), jobEnd)
	}
	return run
}

func endOf(job *batchv1.Job, now time.Time) time.Time {
	if job.Status.CompletionTime != nil {
		return job.Status.CompletionTime.Time
	}
	for _, c := range job.Status.Conditions {
		if c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobFailed || c.Type == batchv1.JobSuspended) {
			return c.LastTransitionTime.Time
		}
	}
	return now
}

// needsOf counts a limit where there is no request, as the API server does for a pod but not for its template.
func needsOf(pod *corev1.Pod) needs {
	ceiling := resources.Ceiling(pod)
	amount := func(name corev1.ResourceName) resource.Quantity {
		if requested := ceiling.Requests[name]; !requested.IsZero() {
			return requested
		}
		return ceiling.Limits[name]
	}
	// Kubernetes wants a limit on every device.
	return needs{cpu: amount(corev1.ResourceCPU), memory: amount(corev1.ResourceMemory), device: hasDevice(ceiling.Limits)}
}

// within cuts the runs down to the window. A pod's wait for a node is left out, since the replay has waits of its own.
func within(runs []podRun, from, until time.Time) []podRun {
	return lo.FilterMap(runs, func(r podRun, _ int) (podRun, bool) {
		overlaps := !r.ended.Before(from) && !r.started.After(until)
		r.created, r.started, r.ended = lo.Latest(r.created, from), lo.Latest(r.started, from), lo.Earliest(r.ended, until)
		r.ended = lo.Latest(r.ended, r.started)
		return r, overlaps
	})
}
