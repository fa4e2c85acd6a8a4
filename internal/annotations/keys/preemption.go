package keys

import (
	"bytes"
	"iter"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"
)

// SkipIgnoredMessage says why SkipIgnored is set.
const SkipIgnoredMessage = "skip-reschedule is ignored, because the pod's owner would recreate it on another node, where it could preempt " +
	"a pod of lower priority; give it a PriorityClass with preemptionPolicy: Never, or a priority no higher than any ordinary pod's and at most 0"

// successorCouldPreempt tells where skip-reschedule would cost another pod its place. The node would go with no room
// set aside, the successor would take another pod's, a node would be bought for that one, and so on for ever.
func (r Reader) successorCouldPreempt(pod *corev1.Pod) bool {
	if len(pod.OwnerReferences) == 0 || lo.FromPtr(pod.Spec.PreemptionPolicy) == corev1.PreemptNever || isAgent(pod) {
		return false
	}
	priority := lo.FromPtr(pod.Spec.Priority)
	return priority > 0 || r.LowestPriority != nil && priority > r.LowestPriority()
}

// LowestAmong returns the lowest priority among the pods that would get a node if they were preempted, and at most
// 0: a pod without a PriorityClass can arrive at any time.
func (r Reader) LowestAmong(pods iter.Seq[*corev1.Pod]) int32 {
	r.LowestPriority = nil
	lowest := int32(0)
	for pod := range pods {
		if priority := lo.FromPtr(pod.Spec.Priority); priority < lowest && podutils.IsActive(pod) && !OfDaemonSet(pod) && !r.SpareRoomOnly(pod) {
			lowest = priority
		}
	}
	return lowest
}

// movingOwners are Kubernetes' own kinds that recreate a pod wherever there is room.
var movingOwners = []string{"ReplicaSet", "StatefulSet", "ReplicationController", "Job"}

// isAgent reports whether the pod exists for its node's sake, so that it has no successor once the node has gone.
func isAgent(pod *corev1.Pod) bool {
	if OfDaemonSet(pod) || PinnedToNode(pod) {
		return true
	}
	// The scheduler's binding leaves no entry in managedFields, so an entry means that the owner chose the node.
	boundByOwner := slices.ContainsFunc(pod.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:nodeName"`))
	})
	return boundByOwner && !slices.ContainsFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return slices.Contains(movingOwners, owner.Kind) })
}

// PinnedToNode reports whether the pod's node selector or required node affinity names one node.
func PinnedToNode(pod *corev1.Pod) bool {
	namesOne := func(r corev1.NodeSelectorRequirement) bool {
		return (r.Key == corev1.LabelHostname || r.Key == metav1.ObjectNameField) && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1
	}
	terms := lo.FromPtr(lo.FromPtr(lo.FromPtr(pod.Spec.Affinity).NodeAffinity).RequiredDuringSchedulingIgnoredDuringExecution).NodeSelectorTerms
	return lo.HasKey(pod.Spec.NodeSelector, corev1.LabelHostname) ||
		len(terms) == 1 && slices.ContainsFunc(slices.Concat(terms[0].MatchFields, terms[0].MatchExpressions), namesOne)
}
