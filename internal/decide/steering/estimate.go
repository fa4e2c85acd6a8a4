package steering

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// The companion cannot ask core's scheduler, so it estimates from requests, selectors and taints. A wrong estimate
// harms no pod: a reopened node closes again.

const (
	// launchTime outlasts core's batch of pending pods and its launch of a node for them.
	launchTime = 30 * time.Second
	// bootTime is how long a starting node is taken to have been launched for a pending pod.
	bootTime = 5 * time.Minute
)

// EstimateHomeless answers Placer.Homeless. That no new node would hold a pod shows only in Karpenter launching none.
func EstimateHomeless(inv *inventory.Inventory, pods []*corev1.Pod) []*corev1.Pod {
	booting := slices.ContainsFunc(inv.Nodes, func(n *inventory.Node) bool { return !n.Initialized && !n.Leaving() })
	open, left := lo.Filter(inv.Nodes, func(n *inventory.Node, _ int) bool { return takesPods(n) }), rooms{}
	return lo.Filter(pods, func(pod *corev1.Pod, _ int) bool {
		if inv.Now.Sub(unschedulableSince(pod)) < lo.Ternary(booting, bootTime, launchTime) {
			return false
		}
		_, fits := left.hostFor(inventory.AsPending(pod), open)
		return !fits || beyondEstimate(pod)
	})
}

func unschedulableSince(pod *corev1.Pod) time.Time {
	scheduled, _ := lo.Find(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled })
	return lo.Latest(pod.CreationTimestamp.Time, scheduled.LastTransitionTime.Time)
}

// beyondEstimate reports whether other pods or a volume could be what keeps the pod off a node that seems to fit.
func beyondEstimate(pod *corev1.Pod) bool {
	spread := slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.DoNotSchedule
	})
	return repelsOthers(pod) || spread || followsOtherPods(pod) || slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil })
}

func takesPods(n *inventory.Node) bool { return n.Initialized && !n.Leaving() && !isClosed(n) }

// rooms holds what is left on each node that has been looked at.
type rooms map[*inventory.Node]corev1.ResourceList

func (r rooms) of(n *inventory.Node) corev1.ResourceList {
	if r[n] == nil {
		r[n] = n.Room(func(*corev1.Pod) bool { return true })
	}
	return r[n]
}

func (r rooms) hostFor(pod inventory.PendingPod, nodes []*inventory.Node) (*inventory.Node, bool) {
	return lo.Find(nodes, func(n *inventory.Node) bool { return pod.CouldUse(n, r.of(n)) })
}
