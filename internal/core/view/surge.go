package view

import (
	"context"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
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

type mustGoKey struct{}

// MustGo names, for reads under the returned context, the Nodes that stock would have drained by now and that wait for a
// surge. Their pods are shown as pending, as they would be there. Core disrupts no node at all while a pod of a leaving
// one has no place, but passes over a pending pod.
func MustGo(ctx context.Context, nodes sets.Set[string]) context.Context {
	return context.WithValue(ctx, mustGoKey{}, nodes)
}

// translateSurge is for a reader that schedules.
func (c *Client) translateSurge(ctx context.Context, pod *corev1.Pod, asks keys.Pod, known hosts) error {
	if marks.IsReleased(pod) {
		// Its successor takes its place in a simulation. Room for both would buy a node.
		pod.OwnerReferences = append(slices.Clip(pod.OwnerReferences), imaginaryDaemonSet)
		return nil
	}
	if mustGo, _ := ctx.Value(mustGoKey{}).(sets.Set[string]); mustGo.Has(pod.Spec.NodeName) && podutils.IsReschedulable(pod) && !asks.SkipReschedule {
		pod.Spec.NodeName = ""
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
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
