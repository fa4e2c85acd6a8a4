package inventory

import (
	"encoding/json"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/karpenter/pkg/utils/resources"
)

// hostFinder finds the nodes that a pod can use without trying every pod on every node.
type hostFinder struct {
	nodes   []*Node
	byLabel map[string]map[string][]*Node
	// found is keyed by all that the answer depends on.
	found map[string][]*Node
	rooms map[*Node]corev1.ResourceList
}

func newHostFinder(active []*Node) hostFinder {
	// A node that was closed for a scale-down reopens if it stays. One that was closed for drift does not.
	nodes := lo.Filter(active, func(n *Node, _ int) bool { return n.InService() && (n.TaintMode != Closed || !n.DriftedWithGroup()) })
	return hostFinder{nodes: nodes, byLabel: map[string]map[string][]*Node{}, found: map[string][]*Node{}, rooms: map[*Node]corev1.ResourceList{}}
}

func (f hostFinder) hosts(pod *corev1.Pod, limits []*corev1.NodeSelector) []*Node {
	requests := resources.RequestsForPods(pod)
	key := string(lo.Must(json.Marshal(limits))) + string(lo.Must(json.Marshal(corev1.PodSpec{
		Overhead:     requests,
		NodeSelector: pod.Spec.NodeSelector, Tolerations: pod.Spec.Tolerations, Affinity: &corev1.Affinity{NodeAffinity: lo.FromPtr(pod.Spec.Affinity).NodeAffinity},
	})))
	if hosts, known := f.found[key]; known {
		return hosts
	}
	own := nodeaffinity.GetRequiredNodeAffinity(pod)
	hosts := lo.Filter(f.candidates(limits[0]), func(n *Node, _ int) bool { return n.admits(own, pod.Spec.Tolerations) })
	for _, limit := range limits {
		selector := nodeaffinity.NewLazyErrorNodeSelector(limit)
		hosts = lo.Filter(hosts, func(n *Node, _ int) bool {
			matches, _ := selector.Match(n.Node)
			return matches
		})
	}
	hosts = lo.Filter(hosts, func(n *Node, _ int) bool { return resources.Fits(requests, f.room(n)) })
	f.found[key] = hosts
	return hosts
}

func (f hostFinder) room(n *Node) corev1.ResourceList {
	if f.rooms[n] == nil {
		f.rooms[n] = n.Room(func(*corev1.Pod) bool { return true })
	}
	return f.rooms[n]
}

// candidates returns at least the nodes that match. With local volumes no two selectors are alike, but each names one node.
func (f hostFinder) candidates(limit *corev1.NodeSelector) []*Node {
	var nodes []*Node
	for _, term := range limit.NodeSelectorTerms {
		in, ok := lo.Find(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return r.Operator == corev1.NodeSelectorOpIn })
		if !ok {
			return f.nodes
		}
		if f.byLabel[in.Key] == nil {
			f.byLabel[in.Key] = lo.GroupBy(f.nodes, func(n *Node) string { return n.Node.Labels[in.Key] })
		}
		for _, value := range in.Values {
			nodes = append(nodes, f.byLabel[in.Key][value]...)
		}
	}
	return lo.Uniq(nodes)
}
