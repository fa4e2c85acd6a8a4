package steering

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
)

// need is what keeps a pod pending.
type need int

const (
	// needsNothing is for a pod that is about to be placed.
	needsNothing need = iota
	// needsRoom is for one that would run on an open node if that were less full.
	needsRoom
	// needsKindOfNode is for one whose selectors, tolerations and volumes fit no open node.
	needsKindOfNode
	// needsThatPlace is for one that other pods, or a node's name, tie to a closed node.
	needsThatPlace
)

// calls reports whether the need is reason enough to reopen a node. Where a whole pool is closed, a pod that only asks
// for that kind of node waits for room like any other. Letting each one in would keep the pool for ever.
func (n need) calls(poolClosed bool) bool {
	return n == needsThatPlace || n == needsKindOfNode && !poolClosed
}

// needsOf takes one constraint after another off the pods, and sees when they find a place.
func needsOf(pods []*corev1.Pod, placer Placer) map[types.UID]need {
	needs := map[types.UID]need{}
	// Core's scheduler reads neither matchFields nor a local volume's host, and would place these anywhere.
	pinned, pods := lo.FilterReject(pods, func(pod *corev1.Pod, _ int) bool { return keys.PinnedToNode(pod) || placer.HasLocalVolume(pod) })
	note := func(pods []*corev1.Pod, n need) {
		for _, pod := range pods {
			needs[pod.UID] = n
		}
	}
	homeless := func(pods []*corev1.Pod, relax func(*corev1.Pod)) []*corev1.Pod {
		if len(pods) == 0 {
			return nil
		}
		return placer.Homeless(lo.Map(pods, func(pod *corev1.Pod, _ int) *corev1.Pod {
			pod = pod.DeepCopy()
			relax(pod)
			return pod
		}))
	}
	note(pinned, needsThatPlace)
	pods = homeless(pods, func(*corev1.Pod) {})
	note(pods, needsRoom)
	pods = homeless(pods, dropRequests)
	note(pods, needsThatPlace)
	note(homeless(lo.Reject(pods, func(pod *corev1.Pod, _ int) bool { return followsOtherPods(pod) }), dropSpreading), needsKindOfNode)
	return needs
}

func followsOtherPods(pod *corev1.Pod) bool {
	return len(lo.FromPtr(lo.FromPtr(pod.Spec.Affinity).PodAffinity).RequiredDuringSchedulingIgnoredDuringExecution) > 0
}

func dropRequests(pod *corev1.Pod) {
	pod.Spec.Resources, pod.Spec.Overhead, pod.Spec.ResourceClaims, pod.Spec.InitContainers = nil, nil, nil, nil
	pod.Spec.Containers = []corev1.Container{{}}
}

func dropSpreading(pod *corev1.Pod) {
	pod.Spec.TopologySpreadConstraints = nil
	if pod.Spec.Affinity != nil {
		pod.Spec.Affinity.PodAntiAffinity = nil
	}
}

// withoutGuesses returns a copy without what core's scheduler judges more harshly than the real one: devices, and
// spreads over hostnames, for which it supposes that there is always an empty node. The real one has the last word.
func withoutGuesses(pod *corev1.Pod) *corev1.Pod {
	pod = pod.DeepCopy()
	pod.Spec.TopologySpreadConstraints = slices.DeleteFunc(pod.Spec.TopologySpreadConstraints, func(spread corev1.TopologySpreadConstraint) bool {
		return spread.TopologyKey == corev1.LabelHostname
	})
	pod.Spec.ResourceClaims = nil
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			containers[i].Resources.Claims = nil
		}
	}
	return pod
}
