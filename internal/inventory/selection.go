package inventory

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"
)

// Spread is one of a pod's topology spread constraints.
type Spread struct {
	corev1.TopologySpreadConstraint
	// Selector includes the constraint's matchLabelKeys.
	Selector labels.Selector
}

// Hard reports whether the scheduler refuses a node that breaks the spread.
func (s Spread) Hard() bool { return s.WhenUnsatisfiable == corev1.DoNotSchedule }

// SpreadsOf leaves out the constraints for which the scheduler counts no pod.
func SpreadsOf(pod *corev1.Pod) []Spread {
	var spreads []Spread
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		selector, err := metav1.LabelSelectorAsSelector(constraint.LabelSelector)
		if err != nil || constraint.LabelSelector == nil {
			continue
		}
		own, _ := labels.SelectorFromValidatedSet(lo.PickByKeys(pod.Labels, constraint.MatchLabelKeys)).Requirements()
		if selector = selector.Add(own...); !selector.Empty() {
			spreads = append(spreads, Spread{TopologySpreadConstraint: constraint, Selector: selector})
		}
	}
	return spreads
}

// PodIndex finds the pods that a selector matches without trying each one in their namespace. It is for one goroutine.
type PodIndex struct {
	byNamespace map[string][]*corev1.Pod
	byLabel     map[namespacedLabel]map[string][]*corev1.Pod
}

type namespacedLabel struct{ namespace, key string }

// NewPodIndex indexes the pods that the scheduler counts: those that are bound, and neither finished nor deleted.
func (inv *Inventory) NewPodIndex() *PodIndex {
	index := &PodIndex{byNamespace: map[string][]*corev1.Pod{}, byLabel: map[namespacedLabel]map[string][]*corev1.Pod{}}
	for node, pods := range inv.pods {
		for _, pod := range pods {
			if node != "" && podutils.IsActive(pod) {
				index.byNamespace[pod.Namespace] = append(index.byNamespace[pod.Namespace], pod)
			}
		}
	}
	return index
}

// Selected returns the matching pods in no particular order.
func (index *PodIndex) Selected(namespace string, selector labels.Selector) []*corev1.Pod {
	candidates := index.byNamespace[namespace]
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if r.Operator() != selection.Equals && r.Operator() != selection.In {
			continue
		}
		label := namespacedLabel{namespace: namespace, key: r.Key()}
		if index.byLabel[label] == nil {
			index.byLabel[label] = lo.GroupBy(index.byNamespace[namespace], func(pod *corev1.Pod) string { return pod.Labels[label.key] })
		}
		withValue := lo.FlatMap(r.Values().UnsortedList(), func(value string, _ int) []*corev1.Pod { return index.byLabel[label][value] })
		if len(withValue) < len(candidates) {
			candidates = withValue
		}
	}
	return lo.Filter(candidates, func(pod *corev1.Pod, _ int) bool { return selector.Matches(labels.Set(pod.Labels)) })
}

// Hosts returns an entry for each Node, managed or not, by its name.
func (inv *Inventory) Hosts() map[string]*Node {
	joined := lo.Filter(inv.Nodes, func(n *Node, _ int) bool { return n.Node != nil })
	return lo.KeyBy(append(joined, inv.UnmanagedHosts()...), (*Node).Name)
}

// Replicas returns the active pods that each ReplicaSet controls, bound or not, by its UID.
func (inv *Inventory) Replicas() map[types.UID][]*corev1.Pod { return inv.replicas() }

// LowestPriority is that of the pod which would be preempted first. It is at most 0, since a pod without a
// PriorityClass can arrive at any time.
func (inv *Inventory) LowestPriority() int32 {
	lowest := int32(0)
	for _, pods := range inv.pods {
		for _, pod := range pods {
			if podutils.IsActive(pod) {
				lowest = min(lowest, lo.FromPtr(pod.Spec.Priority))
			}
		}
	}
	return lowest
}

// CouldPreempt reports whether a copy of the pod could preempt one of that priority.
func CouldPreempt(pod *corev1.Pod, priority int32) bool {
	return lo.FromPtr(pod.Spec.Priority) > priority && lo.FromPtr(pod.Spec.PreemptionPolicy) != corev1.PreemptNever
}

// SpreadsByHost reports whether the pod has a hard spread by host name.
func SpreadsByHost(pod *corev1.Pod) bool {
	return slices.ContainsFunc(SpreadsOf(pod), func(s Spread) bool { return s.Hard() && s.TopologyKey == corev1.LabelHostname })
}
