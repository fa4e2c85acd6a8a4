package inventory

import (
	"cmp"
	"encoding/json"
	"slices"
	"sync"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	corescheduling "sigs.k8s.io/karpenter/pkg/scheduling"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// PendingPod is a pod that the scheduler has found no node for.
type PendingPod struct {
	*corev1.Pod
	// Ordinary means that the pod is not skip-reschedule.
	Ordinary bool
	Requests corev1.ResourceList
	affinity nodeaffinity.RequiredNodeAffinity
}

// AsPending describes any pod as one that needs a node.
func AsPending(pod *corev1.Pod) PendingPod {
	return PendingPod{Pod: pod, Ordinary: true, Requests: resources.RequestsForPods(pod), affinity: nodeaffinity.GetRequiredNodeAffinity(pod)}
}

// LargestFirst orders pods by their requests, and then by name.
func LargestFirst(a, b PendingPod) int {
	return cmp.Or(b.Requests.Cpu().Cmp(*a.Requests.Cpu()), b.Requests.Memory().Cmp(*a.Requests.Memory()),
		cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// readPending sorts the pods, so that the same one is named each time.
func (r podReader) readPending(unbound []*corev1.Pod) (skipIgnored []*corev1.Pod) {
	for _, pod := range unbound {
		if !podutils.IsActive(pod) || !podutils.FailedToSchedule(pod) || podutils.IsOwnedByDaemonSet(pod) {
			continue
		}
		asks := r.inv.Keys.Pod(pod)
		if asks.SkipIgnored {
			skipIgnored = append(skipIgnored, pod)
		}
		pending := AsPending(pod)
		pending.Ordinary = !asks.SkipReschedule || asks.OnCompletionKey != ""
		r.inv.Pending = append(r.inv.Pending, pending)
	}
	slices.SortFunc(r.inv.Pending, func(a, b PendingPod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	r.inv.ordinaryShapes = sync.OnceValue(func() []PendingPod {
		return lo.UniqBy(lo.Filter(r.inv.Pending, func(p PendingPod, _ int) bool { return p.Ordinary }), PendingPod.Shape)
	})
	return skipIgnored
}

// Shape is the same for pods that could use the same nodes.
func (p PendingPod) Shape() string {
	return string(lo.Must(json.Marshal(corev1.PodSpec{
		Overhead: p.Requests, NodeSelector: p.Spec.NodeSelector, Affinity: p.Spec.Affinity, Tolerations: p.Spec.Tolerations,
	})))
}

// Room returns what the node has left beside some of its pods.
func (n *Node) Room(beside func(*corev1.Pod) bool) corev1.ResourceList {
	taking := lo.Filter(n.Pods, func(pod *corev1.Pod, _ int) bool { return !podutils.IsTerminal(pod) && beside(pod) })
	return resources.Subtract(n.Node.Status.Allocatable, resources.RequestsForPods(taking...))
}

// CouldUse reports whether the pod could use that room on the node, were the node not closed. It looks only at the
// pod and the node, not at volumes or at other pods' affinities.
func (p PendingPod) CouldUse(n *Node, room corev1.ResourceList) bool {
	return n.InService() && resources.Fits(p.Requests, room) && n.admits(p.affinity, p.Spec.Tolerations)
}

// couldUseNew is like CouldUse, for an empty node that has just been launched in this one's place.
func (p PendingPod) couldUseNew(n *Node) bool {
	matches, _ := p.affinity.Match(n.Node)
	return matches && Tolerates(p.Spec.Tolerations, n.Claim.Spec.Taints) && resources.Fits(p.Requests, n.Node.Status.Allocatable)
}

// admits reports whether the node's labels and taints would let a pod in, were the node not closed.
func (n *Node) admits(affinity nodeaffinity.RequiredNodeAffinity, tolerations []corev1.Toleration) bool {
	matches, _ := affinity.Match(n.Node)
	return matches && Tolerates(tolerations, lo.Reject(n.Node.Spec.Taints, func(taint corev1.Taint, _ int) bool { return ClosesNode(taint) }))
}

// ClosesNode reports whether the taint is one by which the extension closes a node: its own, or a cordon's.
func ClosesNode(taint corev1.Taint) bool {
	return taint.Key == apis.AwaitingCompletionTaintKey || taint.Key == corev1.TaintNodeUnschedulable
}

// Tolerates judges as the scheduler does. Core's own check takes PreferNoSchedule for a hard taint.
func Tolerates(tolerations []corev1.Toleration, taints []corev1.Taint) bool {
	hard := lo.Reject(taints, func(taint corev1.Taint, _ int) bool { return taint.Effect == corev1.TaintEffectPreferNoSchedule })
	return corescheduling.Taints(hard).Tolerates(tolerations) == nil
}

// wantsRoom returns an ordinary pending pod that could use the node if the filler were not there.
func (inv *Inventory) wantsRoom(n *Node, filler []*corev1.Pod) *corev1.Pod {
	if len(filler) == 0 || len(inv.Pending) == 0 || !n.Empty() {
		return nil
	}
	room := n.Room(func(pod *corev1.Pod) bool { return !slices.Contains(filler, pod) })
	return lo.FindOrElse(inv.ordinaryShapes(), PendingPod{}, func(p PendingPod) bool { return p.CouldUse(n, room) }).Pod
}
