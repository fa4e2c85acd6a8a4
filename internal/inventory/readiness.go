package inventory

import (
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// Readiness is how the pods of one controller stand. It leaves out those that have ended or are stopping, and only
// steady ones count as Ready.
type Readiness struct {
	Ready   int
	Unready []*corev1.Pod
}

// ReadinessOf takes the UID of a controller.
func (inv *Inventory) ReadinessOf(controller types.UID) Readiness { return inv.readiness()[controller] }

func readinessByController(pods map[string][]*corev1.Pod, now time.Time) map[types.UID]Readiness {
	all := map[types.UID]Readiness{}
	for _, onNode := range pods {
		for _, pod := range onNode {
			owner := metav1.GetControllerOfNoCopy(pod)
			if owner == nil || !podutils.IsActive(pod) {
				continue
			}
			r := all[owner.UID]
			if IsSteady(pod, now) {
				r.Ready++
			} else {
				r.Unready = append(r.Unready, pod)
			}
			all[owner.UID] = r
		}
	}
	return all
}

// IsReady reports whether the pod has the condition Ready.
func IsReady(pod *corev1.Pod) bool {
	return readyCondition(pod).Status == corev1.ConditionTrue
}

// maxProbation is the most minutes for which a pod that has restarted has to stay Ready.
const maxProbation = 5

// IsSteady reports whether the pod has been Ready for a minute for each of its restarts. One without a readiness probe is
// Ready each time that it starts, also in a crash loop.
func IsSteady(pod *corev1.Pod, now time.Time) bool {
	restarts := lo.SumBy(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) int32 { return c.RestartCount })
	return IsReady(pod) && (restarts == 0 || now.Sub(readyCondition(pod).LastTransitionTime.Time) >= time.Duration(min(restarts, maxProbation))*time.Minute)
}

// DaemonsOf returns the node's DaemonSet pods, with those that wait for room on it.
func (inv *Inventory) DaemonsOf(n *Node) []*corev1.Pod {
	return append(lo.Filter(n.Pods, func(pod *corev1.Pod, _ int) bool { return keys.OfDaemonSet(pod) }), inv.unboundDaemons()[n.Name()]...)
}

// daemonsByNode goes by the affinity with which the DaemonSet controller names each pod's node.
func daemonsByNode(unbound []*corev1.Pod) map[string][]*corev1.Pod {
	byNode := map[string][]*corev1.Pod{}
	for _, pod := range unbound {
		terms := lo.FromPtr(lo.FromPtr(lo.FromPtr(pod.Spec.Affinity).NodeAffinity).RequiredDuringSchedulingIgnoredDuringExecution).NodeSelectorTerms
		if names := lo.FirstOrEmpty(lo.FirstOrEmpty(terms).MatchFields).Values; len(names) == 1 && keys.OfDaemonSet(pod) {
			byNode[names[0]] = append(byNode[names[0]], pod)
		}
	}
	return byNode
}

// WorkloadOf returns the pod's controller as it stands now. A pod that is released for a surge has none of its own.
func (inv *Inventory) WorkloadOf(pod *corev1.Pod) (_ v1alpha1.Workload, found bool) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || marks.IsReleased(pod) {
		return v1alpha1.Workload{}, false
	}
	r := inv.ReadinessOf(owner.UID)
	return v1alpha1.Workload{
		Namespace: pod.Namespace, Kind: owner.Kind, Name: owner.Name, UID: owner.UID, Ready: r.Ready, Unready: len(r.Unready),
		Scaled: owner.APIVersion == appsv1.SchemeGroupVersion.String() && (owner.Kind == "ReplicaSet" || owner.Kind == "StatefulSet"),
	}, true
}
