package view

import (
	"context"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// surgeLabel exists only in the view. A budget can select pods that surge and others that do not, so it is not shown as
// open, but as selecting only the others. Core then also plans room for a surging pod under maxUnavailable: 0.
const surgeLabel = "view.karpenter.sh/may-surge"

func exemptSurges(pdb *policyv1.PodDisruptionBudget) {
	if pdb.Spec.Selector != nil && inventory.OpensOnSurge(pdb) {
		pdb.Spec.Selector = pdb.Spec.Selector.DeepCopy()
		pdb.Spec.Selector.MatchExpressions = append(pdb.Spec.Selector.MatchExpressions,
			metav1.LabelSelectorRequirement{Key: surgeLabel, Operator: metav1.LabelSelectorOpDoesNotExist})
	}
}

// translateSurge is for a reader that schedules.
func (c *Client) translateSurge(ctx context.Context, pod *corev1.Pod, asks keys.Pod, known hosts) error {
	if marks.IsReleased(pod) {
		// Its successor takes its place in a simulation. Room for both would buy a node.
		pod.OwnerReferences = append(slices.Clip(pod.OwnerReferences), imaginaryDaemonSet)
		return nil
	}
	if !c.keys.Surge || !asks.OfReplicaSet || !podutils.IsScheduled(pod) {
		return nil
	}
	h, err := c.hostOf(ctx, pod, known)
	if err == nil && h.node != nil && h.node.DeletionTimestamp.IsZero() && c.keys.MaySurge(asks, h.pool) {
		pod.Labels = lo.Assign(pod.Labels, map[string]string{surgeLabel: "true"})
	}
	return err
}
