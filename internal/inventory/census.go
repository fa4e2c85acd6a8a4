package inventory

import (
	"fmt"
	"sync"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/karpenter/pkg/utils/resources"
)

// census counts pods as the scheduler does for spreads and affinities, and keeps the answers that many pods share.
type census struct {
	hosts func() map[string]*Node
	pods  func() *PodIndex

	domains   map[string]map[string][]*Node
	counts    map[string]*spreadCount
	companies map[types.UID]*company
	rooms     map[*Node]corev1.ResourceList
	roomy     map[roomKey][]*Node
	// shapes has what the room for a pod depends on, by its ReplicaSet.
	shapes map[types.UID]string
}

func newCensus(inv *Inventory) *census {
	return &census{
		hosts: sync.OnceValue(inv.Hosts), pods: sync.OnceValue(inv.NewPodIndex),
		domains: map[string]map[string][]*Node{}, counts: map[string]*spreadCount{}, companies: map[types.UID]*company{},
		rooms: map[*Node]corev1.ResourceList{}, roomy: map[roomKey][]*Node{}, shapes: map[types.UID]string{},
	}
}

// spreadCount is where the pods of one spread run.
type spreadCount struct {
	// domains has the nodes that count, by their value of the spread's key. Counts with the same nodesKey share it.
	domains  map[string][]*Node
	nodesKey string
	byDomain map[string]int
	byNode   map[*Node][]*corev1.Pod
	// leaving are those nodes of byNode that are.
	leaving []*Node
}

// count counts on the nodes that have every key of the pod's hard spreads, and that the pod selects.
func (all *census) count(pod *corev1.Pod, spread Spread) *spreadCount {
	hardKeys := lo.FilterMap(pod.Spec.TopologySpreadConstraints, func(t corev1.TopologySpreadConstraint, _ int) (string, bool) {
		return t.TopologyKey, t.WhenUnsatisfiable == corev1.DoNotSchedule
	})
	selecting := &corev1.Pod{}
	if lo.FromPtr(spread.NodeAffinityPolicy) != corev1.NodeInclusionPolicyIgnore {
		selecting.Spec.NodeSelector = pod.Spec.NodeSelector
		selecting.Spec.Affinity = &corev1.Affinity{NodeAffinity: lo.FromPtr(pod.Spec.Affinity).NodeAffinity}
	}
	nodesKey := fmt.Sprint(spread.TopologyKey, hardKeys, selecting.Spec.NodeSelector, selecting.Spec.Affinity.String())
	key := pod.Namespace + "/" + spread.Selector.String() + "/" + nodesKey
	if c := all.counts[key]; c != nil {
		return c
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(selecting)
	counts := func(n *Node, _ int) bool {
		matches, _ := affinity.Match(n.Node)
		return matches && lo.EveryBy(hardKeys, func(key string) bool { return lo.HasKey(n.Node.Labels, key) })
	}
	if all.domains[nodesKey] == nil {
		all.domains[nodesKey] = lo.GroupBy(lo.Filter(lo.Values(all.hosts()), counts), func(n *Node) string { return n.Node.Labels[spread.TopologyKey] })
	}
	c := &spreadCount{domains: all.domains[nodesKey], nodesKey: nodesKey, byDomain: map[string]int{}, byNode: map[*Node][]*corev1.Pod{}}
	for i, other := range all.pods().Selected(pod.Namespace, spread.Selector) {
		if n := all.hosts()[other.Spec.NodeName]; n != nil && counts(n, i) {
			c.byDomain[n.Node.Labels[spread.TopologyKey]]++
			c.byNode[n] = append(c.byNode[n], other)
		}
	}
	c.leaving = lo.Filter(lo.Keys(c.byNode), func(n *Node, _ int) bool { return n.Leaving() })
	all.counts[key] = c
	return c
}

type roomKey struct {
	shape, nodes, value string
	// apartFrom is set for a pod that may not share a node with the others of its spread.
	apartFrom *spreadCount
}

// withRoom returns two nodes of a domain that could take a copy of the pod, or all if there are fewer. Two are enough for
// any caller that then leaves out its own. A node that is booting will be able to.
func (all *census) withRoom(pod *corev1.Pod, c *spreadCount, value string) []*Node {
	_, owner := ReplicaSetOf(pod)
	if all.shapes[owner] == "" {
		all.shapes[owner] = AsPending(pod).Shape()
	}
	key := roomKey{shape: all.shapes[owner], nodes: c.nodesKey, value: value}
	repels := len(lo.FromPtr(lo.FromPtr(pod.Spec.Affinity).PodAntiAffinity).RequiredDuringSchedulingIgnoredDuringExecution) > 0
	if repels || SpreadsByHost(pod) {
		key.apartFrom = c
	}
	found, known := all.roomy[key]
	if known {
		return found
	}
	successor := AsPending(pod)
	for _, n := range c.domains[value] {
		if n.Leaving() || n.TaintMode == Closed || key.apartFrom != nil && len(c.byNode[n]) > 0 {
			continue
		}
		if all.rooms[n] == nil {
			all.rooms[n] = n.Room(func(*corev1.Pod) bool { return true })
		}
		booting := !n.Initialized && Tolerates(pod.Spec.Tolerations, n.Claim.Spec.Taints) && resources.Fits(successor.Requests, all.rooms[n])
		if booting || successor.CouldUse(n, all.rooms[n]) {
			found = append(found, n)
		}
		if len(found) == 2 {
			break
		}
	}
	all.roomy[key] = found
	return found
}

// company is where the pods run that a ReplicaSet's required affinity asks for.
type company struct {
	hosts   sets.Set[*Node]
	leaving []*Node
	// byDomain counts those hosts, for each term.
	byDomain []map[string]int
}

func requiredAffinity(pod *corev1.Pod) []corev1.PodAffinityTerm {
	return lo.FromPtr(lo.FromPtr(pod.Spec.Affinity).PodAffinity).RequiredDuringSchedulingIgnoredDuringExecution
}

// company counts a pod only if it matches all the terms. The inventory has no namespaces, so it does not know whom a
// namespaceSelector selects.
func (all *census) company(pod *corev1.Pod) (_ *company, known bool) {
	_, owner := ReplicaSetOf(pod)
	if c := all.companies[owner]; c != nil {
		return c, true
	}
	var matching []*corev1.Pod
	for i, term := range requiredAffinity(pod) {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		if err != nil || term.NamespaceSelector != nil {
			return nil, false
		}
		selected := lo.FlatMap(lo.CoalesceSliceOrEmpty(term.Namespaces, []string{pod.Namespace}), func(namespace string, _ int) []*corev1.Pod {
			return all.pods().Selected(namespace, selector)
		})
		if i > 0 {
			selected = lo.Intersect(matching, selected)
		}
		matching = selected
	}
	hosts := lo.Uniq(lo.Compact(lo.Map(matching, func(other *corev1.Pod, _ int) *Node { return all.hosts()[other.Spec.NodeName] })))
	c := &company{hosts: sets.New(hosts...), leaving: lo.Filter(hosts, func(n *Node, _ int) bool { return n.Leaving() })}
	for _, term := range requiredAffinity(pod) {
		labelled := lo.Filter(hosts, func(n *Node, _ int) bool { return lo.HasKey(n.Node.Labels, term.TopologyKey) })
		c.byDomain = append(c.byDomain, lo.CountValuesBy(labelled, func(n *Node) string { return n.Node.Labels[term.TopologyKey] }))
	}
	all.companies[owner] = c
	return c, true
}
