package inventory

import (
	"strings"
	"time"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// This file has what can be told of an unmodified Karpenter from outside.

// timedSince is the first version of core that reads a duration in a pod's do-not-disrupt.
var timedSince = version.MajorMinor(1, 12)

// IsKarpenter reports whether the pod has the name or the account that Karpenter's charts give their controller.
func IsKarpenter(pod *corev1.Pod) bool {
	return pod.Labels["app.kubernetes.io/name"] == "karpenter" || pod.Spec.ServiceAccountName == "karpenter"
}

// ReadsTimed reports whether the Karpenter in the pod reads a timed do-not-disrupt, if its image's tag tells. A provider
// before v1 numbers its releases apart from core's.
func ReadsTimed(karpenter *corev1.Pod) (reads, known bool) {
	controller, _ := lo.Find(karpenter.Spec.Containers, func(c corev1.Container) bool { return c.Name == "controller" })
	image, _, _ := strings.Cut(controller.Image, "@")
	_, tag, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	release, err := version.ParseSemantic(tag)
	if err != nil || release.Major() == 0 {
		return false, false
	}
	return release.AtLeast(timedSince), true
}

// timedIgnored reports whether Karpenter is among the pods, and each of its pods is known to ignore a duration.
func timedIgnored(pods map[string][]*corev1.Pod) bool {
	found := false
	for _, onNode := range pods {
		for _, pod := range onNode {
			if !IsKarpenter(pod) {
				continue
			}
			if reads, known := ReadsTimed(pod); reads || !known {
				return false
			}
			found = true
		}
	}
	return found
}

// IgnoresDoNotDisrupt reports whether the pod has a do-not-disrupt of its user's that this Karpenter is too old to read.
func (inv *Inventory) IgnoresDoNotDisrupt(pod *corev1.Pod) bool {
	if !inv.timedIgnored {
		return false
	}
	period, err := time.ParseDuration(withoutStamp(pod).Annotations[v1.DoNotDisruptAnnotationKey])
	return err == nil && period > 0
}

// unstamped returns the pod as Karpenter would read it without the companion.
func (inv *Inventory) unstamped(pod *corev1.Pod) *corev1.Pod {
	if !inv.IgnoresDoNotDisrupt(pod) {
		return withoutStamp(pod)
	}
	read := *pod
	read.Annotations = lo.OmitByKeys(pod.Annotations, []string{v1.DoNotDisruptAnnotationKey})
	return &read
}

// withoutStamp returns the pod as its user wrote it.
func withoutStamp(pod *corev1.Pod) *corev1.Pod {
	if !marks.Held(pod) {
		return pod
	}
	written := *pod
	marks.Release(&written)
	return &written
}

// KeptFromStock reports whether the Node has core's own do-not-disrupt, be it a user's or the companion's.
func (n *Node) KeptFromStock() bool { return n.Held || n.DisabledBy == v1.DoNotDisruptAnnotationKey }

// LeftByExtension reports whether the extension has marked the pool's present spec as its own. The companion's admission
// policy goes by that mark, since it cannot tell whether a Lease is fresh.
func (p *Pool) LeftByExtension() bool {
	return lo.SomeBy(p.Status.Conditions, func(c status.Condition) bool {
		return c.Type == apis.ConditionTypeScaleDownController && c.ObservedGeneration == p.Generation
	})
}
