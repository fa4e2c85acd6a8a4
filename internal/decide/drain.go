package decide

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// This file measures how far a removal has come. rules_drain.go says why it has come no further.

const (
	// StuckAfter is how long a removal may make no progress before that is reported.
	StuckAfter = time.Minute
	// passedOverAfter is how long core's IsStuckTerminating waits for a pod beyond the end of its grace period.
	passedOverAfter = time.Minute
)

// Drain is what the controller has seen of a node's removal.
type Drain struct {
	// Watched is false in the plugin, which has only the objects to go by.
	Watched bool
	// MovedAt is when StepsLeft last fell, or a volume was detached. No object keeps the time at which another went.
	MovedAt time.Time
	// JustFreed are the pods that were among HeldPods so recently that core may not have tried to evict them since.
	JustFreed sets.Set[types.UID]
	// PodErrors has the API server's answer for each pod whose last eviction or deletion it refused.
	PodErrors map[types.UID]string
	// APIError is its answer to a write of the Node or the NodeClaim, which it has been refusing since APIErrorSince.
	APIError      string
	APIErrorSince time.Time
	// CloudError is the cloud provider's answer to a call about the instance that is still failing.
	CloudError string
	// Volumes names the VolumeAttachments that core waits for, sorted. It is empty if core named only some of VolumeCount.
	Volumes     []string
	VolumeCount int
}

// StepsLeft counts what has yet to happen to a node's objects before it is gone. Only its fall has a meaning.
func StepsLeft(n *inventory.Node, now time.Time) int {
	steps := len(n.Claim.Finalizers)
	if n.Node != nil {
		steps += len(n.Node.Finalizers)
	}
	for _, pod := range podsToDrain(n, now) {
		if !cameLate(pod, n) {
			// A pod is evicted, and then stops.
			steps += lo.Ternary(podutils.IsTerminating(pod), 1, 2)
		}
	}
	return steps
}

// HeldPods returns the pods that a drain may not evict, for a cause that has a reason of its own.
func HeldPods(n *inventory.Node) sets.Set[types.UID] {
	held := sets.New[types.UID]()
	for _, pod := range n.Awaited {
		held.Insert(pod.UID)
	}
	for _, p := range n.Protections {
		held.Insert(p.Pod.UID)
	}
	for _, u := range n.Undrainable {
		held.Insert(u.Pod.UID)
	}
	for _, s := range n.SurgesIn(inventory.SurgeWaiting) {
		held.Insert(s.Pod.UID)
	}
	return held
}

// podsToDrain returns the pods for which core's IsWaitingEviction is true. Core is not shown an awaited pod's
// tolerations.
func podsToDrain(n *inventory.Node, now time.Time) []*corev1.Pod {
	awaited := sets.New(n.Awaited...)
	return lo.Filter(n.Pods, func(pod *corev1.Pod, _ int) bool {
		passedOver := podutils.IsOwnedByNode(pod) || stuckTerminating(pod, now) || podutils.ToleratesDisruptedNoScheduleTaint(pod)
		return awaited.Has(pod) || !podutils.IsTerminal(pod) && !passedOver
	})
}

// stuckTerminating goes by the deletionTimestamp, which is the end of the grace period.
func stuckTerminating(pod *corev1.Pod, now time.Time) bool {
	return podutils.IsTerminating(pod) && now.Sub(pod.DeletionTimestamp.Time) > passedOverAfter
}

// cameLate is true of a pod that was created well into the drain. Evicting it is no progress: a workload that sets
// nodeName, for example, replaces each evicted pod on the same node for ever.
func cameLate(pod *corev1.Pod, n *inventory.Node) bool {
	return pod.CreationTimestamp.Sub(n.LeavingSince) > StuckAfter
}

// lastProgress is the latest step of a deleted node's removal that the objects or the controller can date.
func (s subject) lastProgress() time.Time {
	last := lo.Latest(s.LeavingSince, s.observed().Drain.MovedAt)
	if s.Node.Node != nil && s.Node.Node.DeletionTimestamp != nil {
		last = lo.Latest(last, s.Node.Node.DeletionTimestamp.Time)
	}
	stages := []string{v1.ConditionTypeDrained, v1.ConditionTypeVolumesDetached, v1.ConditionTypeInstanceTerminating}
	for _, c := range s.Claim.Status.Conditions {
		if slices.Contains(stages, c.Type) {
			last = lo.Latest(last, c.LastTransitionTime.Time)
		}
	}
	for _, pod := range podsToDrain(s.Node, s.cycle.inv.Now) {
		if podutils.IsTerminating(pod) && !cameLate(pod, s.Node) {
			grace := time.Duration(lo.FromPtr(pod.DeletionGracePeriodSeconds)) * time.Second
			last = lo.Latest(last, pod.DeletionTimestamp.Add(-grace))
		}
	}
	return last
}

func (s subject) stillSince(t time.Time) bool { return s.cycle.inv.Now.Sub(t) >= StuckAfter }
