package status

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	nodeutils "sigs.k8s.io/karpenter/pkg/utils/node"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// nodeChange brings a Node's condition and annotations up to date in one write, and takes away what is switched off.
func (w *writer) nodeChange(node *corev1.Node, a answer, managed bool) *change {
	old := nodeutils.GetCondition(node, apis.ConditionTypeDisruptionBlocked)
	wanted := lo.Ternary(w.mirror.Conditions && managed, a, answer{})
	conditionDue := answer{status: metav1.ConditionStatus(old.Status), reason: old.Reason, message: old.Message} != wanted &&
		w.mayWriteCondition(node)
	present, annotations := lo.PickByKeys(node.Annotations, marks.Mirrored(node)), w.annotations(node, a)
	annotationsDue := len(lo.OmitByKeys(present, lo.Keys(annotations))) > 0 || !maps.Equal(lo.PickByKeys(node.Annotations, lo.Keys(annotations)), annotations)
	if !conditionDue && !annotationsDue {
		return nil
	}
	return &change{object: node, lastChanged: old.LastHeartbeatTime.Time, write: func(ctx context.Context) error {
		annotated := node.DeepCopy()
		annotated.Annotations = lo.Assign(lo.OmitByKeys(node.Annotations, lo.Keys(present)), annotations)
		// A strategic patch touches no condition but ours, and the status subresource takes annotations too.
		patch, owner := client.StrategicMergeFrom(node), client.FieldOwner(marks.FieldOwner)
		if len(annotated.Annotations) == 0 && len(present) > 0 {
			// This one sets the whole map to null.
			patch = client.StrategicMergeFrom(node, client.MergeFromWithOptimisticLock{})
		}
		if conditionDue && w.mayWriteCondition(node) {
			err := w.kube.Status().Patch(ctx, w.withCondition(annotated, wanted, old), patch, owner)
			if !w.conditionRefusals.Refused(ctx, node, err) {
				return err
			}
		}
		if !annotationsDue || w.annotationRefusals.Paused(node) {
			return nil
		}
		if err := w.kube.Patch(ctx, annotated, patch, owner); !w.annotationRefusals.Refused(ctx, node, err) {
			return err
		}
		return nil
	}}
}

// mayWriteCondition does not try every Node where the right is missing, as it is under the AWS provider's chart.
func (w *writer) mayWriteCondition(node *corev1.Node) bool {
	return !w.conditionRefusals.LacksRight() && !w.conditionRefusals.Paused(node)
}

func (w *writer) withCondition(node *corev1.Node, wanted answer, old corev1.NodeCondition) *corev1.Node {
	node = node.DeepCopy()
	condition := corev1.NodeCondition{
		Type: apis.ConditionTypeDisruptionBlocked, Status: corev1.ConditionStatus(wanted.status), Reason: wanted.reason, Message: wanted.message,
		LastHeartbeatTime: metav1.NewTime(w.clock.Now()), LastTransitionTime: w.since(wanted, old.Reason, old.LastTransitionTime),
	}
	node.Status.Conditions = slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == condition.Type })
	if wanted != (answer{}) {
		// Ready stays last, where scripts look for it.
		node.Status.Conditions = slices.Insert(node.Status.Conditions, 0, condition)
	}
	return node
}

func (w *writer) annotations(node *corev1.Node, a answer) map[string]string {
	if !w.mirror.Annotations || a.status != metav1.ConditionTrue {
		return nil
	}
	reason, timestamp := w.mirror.Prefix+"/"+apis.UnremovableReasonAnnotationName, w.mirror.Prefix+"/"+apis.UnremovableTimestampAnnotationName
	oldSince, _ := time.Parse(time.RFC3339, node.Annotations[timestamp])
	annotations := map[string]string{
		reason:    a.reason,
		timestamp: w.since(a, node.Annotations[reason], metav1.NewTime(oldSince)).UTC().Format(time.RFC3339),
	}
	if w.mirror.Description {
		annotations[w.mirror.Prefix+"/"+apis.UnremovableDescriptionAnnotationName] = a.message
	}
	return annotations
}
