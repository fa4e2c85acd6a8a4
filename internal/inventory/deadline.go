package inventory

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	nodeutils "sigs.k8s.io/karpenter/pkg/utils/node"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
)

// stuckAfter is how long a pod must have been unable to end before it loses its protection.
const stuckAfter = 10 * time.Minute

// MaxWait returns how long a closed node waits for its on-completion pods, or nil if it waits for ever.
func MaxWait(pool keys.Pool, claim *v1.NodeClaim) *time.Duration {
	switch {
	case pool.MaxCompletionWait != nil:
		return pool.MaxCompletionWait.Duration
	case claim.Spec.TerminationGracePeriod != nil:
		return &claim.Spec.TerminationGracePeriod.Duration
	default:
		return nil
	}
}

// DeadlineUnder returns when the node's on-completion pods lose their protection. Zero means never.
//
// A longer wait counts at once. A new or shorter one counts only once it is in the record, with a deadline of its own,
// because the pods have not been told of it before.
func (s TaintState) DeadlineUnder(wait *time.Duration) time.Time {
	switch {
	case s.TaintMode != Closed || s.TaintedAt.IsZero() || wait == nil:
		return time.Time{}
	case s.Closure == nil || s.Closure.Wait == nil:
		return time.Time{}
	default:
		return s.Closure.Deadline.Add(max(0, *wait-s.Closure.Wait.Duration))
	}
}

// Passed reports whether there is a deadline and it has come.
func Passed(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

// Stuck is about a pod that cannot end as things are. The zero value is for one that can.
type Stuck struct {
	Cause string
	// Deadline is when the pod loses its protection if nothing changes.
	Deadline time.Time
}

// startFailures are the kubelet's reasons for a container that it has failed to pull or create.
var startFailures = sets.New("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError",
	"RegistryUnavailable", "SignatureValidationFailed", "CreateContainerConfigError", "CreateContainerError")

// StuckOn tells whether a pod is stuck on its node.
func StuckOn(pod *corev1.Pod, node *corev1.Node) Stuck {
	var stuck Stuck
	if since := failingSince(pod); !since.IsZero() {
		stuck = Stuck{Cause: "one of its containers cannot be pulled or created", Deadline: since.Add(stuckAfter)}
	}
	ready := nodeutils.GetCondition(node, corev1.NodeReady)
	if deadline := ready.LastTransitionTime.Add(stuckAfter); ready.Status != corev1.ConditionTrue && !ready.LastTransitionTime.IsZero() && !Passed(stuck.Deadline, deadline) {
		stuck = Stuck{Cause: "its node is NotReady", Deadline: deadline}
	}
	return stuck
}

// failingSince is zero unless a container fails to start. A waiting container has no timestamp, so this is the last
// sign of progress: the pod's start, or a container's start or end.
func failingSince(pod *corev1.Pod) time.Time {
	containers := pod.Status.ContainerStatuses
	// Once a main container runs, the init containers that are left are sidecars, without which the pod can still end.
	if !slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return c.State.Running != nil }) {
		containers = slices.Concat(pod.Status.InitContainerStatuses, containers)
	}
	if !slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return startFailures.Has(lo.FromPtr(c.State.Waiting).Reason) }) {
		return time.Time{}
	}
	since := lo.FromPtr(pod.Status.StartTime).Time
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		since = lo.Latest(since, lo.FromPtr(c.State.Running).StartedAt.Time,
			lo.FromPtr(c.State.Terminated).FinishedAt.Time, lo.FromPtr(c.LastTerminationState.Terminated).FinishedAt.Time)
	}
	return since
}
