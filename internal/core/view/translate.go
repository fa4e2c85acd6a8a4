package view

import (
	"context"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/core/adapter"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// The functions here replace maps and slices and never write into them: they may be the cache's own.

// imaginaryDaemonSet is not a controller, so core never takes the pod for the template of a real DaemonSet.
var imaginaryDaemonSet = metav1.OwnerReference{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "skip-reschedule"}

func (c *Client) translatePod(ctx context.Context, pod *corev1.Pod, known hosts) error {
	asks := c.keys.Pod(pod)
	completing, err := c.completing(ctx, pod, asks, known)
	if err != nil {
		return err
	}
	if completing || asks.DoNotDisruptKey != "" {
		pod.Annotations = withDoNotDisrupt(pod.Annotations)
	}
	role := roleOf(ctx)
	if role == Scheduling {
		TolerateSoftTaints(pod)
		adapter.FillNode(ctx, pod)
		if err := c.translateSurge(ctx, pod, asks, known); err != nil {
			return err
		}
	}
	switch {
	case role == Draining && completing:
		// A drain does not wait for a pod that tolerates its taint.
		if podutils.ToleratesDisruptedNoScheduleTaint(pod) {
			pod.Spec.Tolerations = nil
		}
	case role == Scheduling && asks.SkipReschedule && !completing:
		if podutils.IsScheduled(pod) || c.keys.SpareRoomOnly(pod) {
			pod.OwnerReferences = append(slices.Clip(pod.OwnerReferences), imaginaryDaemonSet)
		}
	}
	return nil
}

// completing reports whether the pod is on-completion and has not lost its protection.
func (c *Client) completing(ctx context.Context, pod *corev1.Pod, asks keys.Pod, known hosts) (bool, error) {
	if !podutils.IsScheduled(pod) || asks.OnCompletionKey == "" && (!asks.DependsOnPool() || podutils.IsTerminal(pod) && !asks.SkipReschedule) {
		return false, nil
	}
	h, err := c.hostOf(ctx, pod, known)
	return err == nil && asks.OnCompletion(h.pool) && h.terms.Protects(pod, c.clock.Now()), err
}

// TolerateSoftTaints is for a pod whose spread has nodeTaintsPolicy: Honor. Core's countDomains reads Nodes itself, and
// would leave out the pods on those with a PreferNoSchedule taint of ours. The scheduler counts them, so core would
// plan for a zone that the scheduler refuses, and the pod would stay pending.
func TolerateSoftTaints(pod *corev1.Pod) {
	if slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(spread corev1.TopologySpreadConstraint) bool {
		return lo.FromPtr(spread.NodeTaintsPolicy) == corev1.NodeInclusionPolicyHonor
	}) {
		pod.Spec.Tolerations = append(slices.Clip(pod.Spec.Tolerations),
			corev1.Toleration{Key: apis.AwaitingCompletionTaintKey, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectPreferNoSchedule},
			corev1.Toleration{Key: apis.DriftedTaintKey, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectPreferNoSchedule})
	}
}

func (c *Client) translateNode(node *corev1.Node) {
	// Core treats PreferNoSchedule as a hard taint and would buy a node.
	node.Spec.Taints = lo.Reject(node.Spec.Taints, func(taint corev1.Taint, _ int) bool {
		return taint.Key == apis.AwaitingCompletionTaintKey && taint.Effect == corev1.TaintEffectPreferNoSchedule
	})
	if c.keys.Node(node.Annotations).ScaleDownDisabled {
		node.Annotations = withDoNotDisrupt(node.Annotations)
	}
}

func withDoNotDisrupt(annotations map[string]string) map[string]string {
	return lo.Assign(annotations, map[string]string{v1.DoNotDisruptAnnotationKey: "true"})
}
