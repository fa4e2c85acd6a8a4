package steering

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Estimator answers Fits for one inventory from requests, selectors and taints, at a small part of a simulation's cost.
// A wrong answer harms no pod, since a steered node still takes those that need it.
type Estimator struct {
	inv   *inventory.Inventory
	hosts func() []*inventory.Node
	// rivals are the pods that are on their way to a node, and compete for the same room. Those that need a simulation are
	// kept apart: one that can never be placed would be given room here.
	rivals func() (plain, unclear []inventory.PendingPod)
	// repels reports whether any pod keeps others away.
	repels func() bool
	rooms  rooms
	pods   map[*inventory.Node][]inventory.PendingPod
}

// NewEstimator does no work until it is asked.
func NewEstimator(inv *inventory.Inventory) *Estimator {
	hosts := sync.OnceValue(func() []*inventory.Node {
		open := lo.Filter(slices.Concat(inv.Nodes, inv.UnmanagedHosts()), func(n *inventory.Node, _ int) bool { return takesPods(n) })
		// The cache lists in a new order each time, and the answer must not change with that.
		return slices.SortedFunc(slices.Values(open), func(a, b *inventory.Node) int { return cmp.Compare(a.Name(), b.Name()) })
	})
	return &Estimator{
		inv: inv, hosts: hosts, rooms: rooms{}, pods: map[*inventory.Node][]inventory.PendingPod{},
		rivals: sync.OnceValues(func() (plain, unclear []inventory.PendingPod) {
			displaced := lo.FlatMap(inv.Nodes, func(n *inventory.Node, _ int) []*corev1.Pod { return lo.Ternary(n.Leaving(), n.Movable, nil) })
			all := append(asPending(displaced), lo.Filter(inv.Pending, func(p inventory.PendingPod, _ int) bool { return p.Ordinary })...)
			slices.SortFunc(all, inventory.LargestFirst)
			return lo.FilterReject(all, func(p inventory.PendingPod, _ int) bool { return !needsSimulation(p.Pod) })
		}),
		repels: sync.OnceValue(func() bool {
			return slices.ContainsFunc(hosts(), func(n *inventory.Node) bool { return slices.ContainsFunc(n.Pods, repelsOthers) })
		}),
	}
}

func asPending(pods []*corev1.Pod) []inventory.PendingPod {
	return lo.Map(pods, func(pod *corev1.Pod, _ int) inventory.PendingPod { return inventory.AsPending(pod) })
}

// Fits gives each pod, the largest first, the first node that has room.
func (e *Estimator) Fits(vacated, shunned []*inventory.Node) bool {
	moving := lo.FlatMap(vacated, func(n *inventory.Node, _ int) []inventory.PendingPod {
		if e.pods[n] == nil {
			e.pods[n] = asPending(slices.Concat(n.Movable, n.Completing))
		}
		return e.pods[n]
	})
	slices.SortFunc(moving, inventory.LargestFirst)
	return e.hasRoom(moving, slices.Concat(vacated, shunned))
}

func (e *Estimator) hasRoom(moving []inventory.PendingPod, without []*inventory.Node) bool {
	if len(moving) == 0 {
		return true
	}
	unavailable := sets.New(without...)
	open := lo.Reject(e.hosts(), func(n *inventory.Node, _ int) bool { return unavailable.Has(n) })
	for _, n := range open {
		e.rooms.of(n)
	}
	left := maps.Clone(e.rooms)
	place := func(pod inventory.PendingPod) bool {
		host, found := left.hostFor(pod, open)
		if found {
			left[host] = resources.Subtract(left[host], pod.Requests)
		}
		return found
	}
	// A rival that fits nowhere gets a new node. So would the rest of its shape, of which a backlog can have thousands.
	homeless := sets.New[string]()
	rivals, _ := e.rivals()
	for _, pod := range rivals {
		if shape := pod.Shape(); !homeless.Has(shape) && !place(pod) {
			homeless.Insert(shape)
		}
	}
	return lo.EveryBy(moving, place)
}

// Suffices reports whether nothing that a yes from Fits leaves out could keep the nodes' pods from a place.
func (e *Estimator) Suffices(vacated []*inventory.Node) bool {
	_, unclear := e.rivals()
	return len(unclear) == 0 && !e.repels() && !slices.ContainsFunc(vacated, func(n *inventory.Node) bool {
		return slices.ContainsFunc(n.Movable, needsSimulation) ||
			slices.ContainsFunc(n.Completing, func(job *corev1.Pod) bool { return needsSimulation(NextJob(job)) })
	})
}

// NextJob returns the pod that stands for a job's share of tomorrow's demand. It gets new generic ephemeral volumes
// wherever it lands, so the zone of today's does not bind it. The result shares the rest of the pod's fields.
func NextJob(job *corev1.Pod) *corev1.Pod {
	if !slices.ContainsFunc(job.Spec.Volumes, isEphemeral) {
		return job
	}
	next := *job
	next.Spec.Volumes = slices.DeleteFunc(slices.Clone(job.Spec.Volumes), isEphemeral)
	return &next
}

func isEphemeral(volume corev1.Volume) bool { return volume.Ephemeral != nil }

func repelsOthers(pod *corev1.Pod) bool {
	return pod.Spec.Affinity != nil && len(lo.FromPtr(pod.Spec.Affinity.PodAntiAffinity).RequiredDuringSchedulingIgnoredDuringExecution) > 0
}

// needsSimulation is also true of preferences, which core takes for requirements as long as a new node can meet them.
func needsSimulation(pod *corev1.Pod) bool {
	affinity := lo.FromPtr(pod.Spec.Affinity)
	placed := affinity.PodAffinity != nil || affinity.PodAntiAffinity != nil || len(pod.Spec.TopologySpreadConstraints) > 0 ||
		len(lo.FromPtr(affinity.NodeAffinity).PreferredDuringSchedulingIgnoredDuringExecution) > 0
	onHostPort := slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 })
	})
	mounts := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || isEphemeral(v) })
	return placed || onHostPort || mounts || len(pod.Spec.ResourceClaims) > 0
}
