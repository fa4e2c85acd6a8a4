package completion

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plan"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

func (c *Controller) apply(ctx context.Context, inv *inventory.Inventory, unwanted plan.Unwanted) error {
	c.overwritten = map[string]string{}
	var errs []error
	for _, n := range inv.Nodes {
		want := unwanted[n].Admission()
		// A leaving node keeps its taint: lifting it would give overdue pods their protection back in mid-drain.
		if n.Node == nil || n.Leaving() || n.Admission == want && (want == inventory.Open || !n.TaintedAt.IsZero()) {
			continue
		}
		errs = append(errs, c.setTaint(ctx, n, unwanted[n]))
	}
	return errors.Join(errs...)
}

func (c *Controller) setTaint(ctx context.Context, n *inventory.Node, cause plan.Cause) error {
	// The API keeps whole seconds. Rounding up means that no deadline comes early.
	since := c.source.Clock.Now().Add(time.Second - 1).Truncate(time.Second)
	node := n.Node.DeepCopy()
	node.Spec.Taints = lo.Reject(node.Spec.Taints, func(taint corev1.Taint, _ int) bool { return taint.Key == apis.AwaitingCompletionTaintKey })
	if cause != plan.Wanted {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{
			Key: apis.AwaitingCompletionTaintKey, Effect: corev1.TaintEffect(cause.Admission()), TimeAdded: &metav1.Time{Time: since},
		})
	}
	err := c.writer.Patch(ctx, node, client.MergeFromWithOptions(n.Node, client.MergeFromWithOptimisticLock{}))
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil // The change that got in first brings another pass.
	} else if err != nil {
		return fmt.Errorf("setting taint %s on node %s, %w", apis.AwaitingCompletionTaintKey, node.Name, err)
	}
	c.overwritten[node.Name] = n.Node.ResourceVersion
	c.announce(ctx, n, cause, since)
	return nil
}

var announcements = map[plan.Cause]string{
	plan.Wanted:     "Reopened to new pods: the node is no longer on its way out",
	plan.Surplus:    "Steering new pods elsewhere: the node is surplus, and can go once its on-completion pods have ended",
	plan.Drifted:    "Closed to new pods: the node has drifted, and is replaced once its on-completion pods have ended",
	plan.ScaledDown: "Closed to new pods: its NodePool was scaled down, and the node goes once its on-completion pods have ended",
}

func (c *Controller) announce(ctx context.Context, n *inventory.Node, cause plan.Cause, since time.Time) {
	reason := lo.Ternary(cause == plan.Wanted, apis.EventReopened, apis.EventAwaitingCompletion)
	publish := func(object client.Object, message string) {
		c.recorder.Publish(events.Event{InvolvedObject: object, Type: corev1.EventTypeNormal, Reason: reason, Message: message})
	}
	log.FromContext(ctx).Info("changed awaiting-completion taint", "Node", klog.KObj(n.Node), "effect", cause.Admission(), "why", announcements[cause])
	publish(n.Node, announcements[cause])
	publish(n.Claim, announcements[cause])
	if cause.Admission() != inventory.Closed {
		return
	}
	message := fmt.Sprintf("Node %s is closed and waits for this pod to end, with no deadline", n.Node.Name)
	if deadline := inventory.Deadline(since, n.PoolKeys, n.Claim); !deadline.IsZero() {
		message = fmt.Sprintf("Node %s is closed and waits for this pod to end until %s; after that the pod can be evicted",
			n.Node.Name, deadline.UTC().Format(time.RFC3339))
	}
	for _, pod := range n.Completing {
		publish(pod, message)
	}
}
