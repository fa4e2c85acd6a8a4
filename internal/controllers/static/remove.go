package static

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/order"
	"github.com/karpenter-scaledown/scaledown/internal/plan"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// deletesPerCheck bounds how many nodes can still go after an operator has taken a scale back.
const deletesPerCheck = 20

func (c *Controller) remove(ctx context.Context, nodePool *v1.NodePool, confirmed plan.Static) error {
	var failures []error
	for batch := range slices.Chunk(confirmed.Due(), deletesPerCheck) {
		if err := c.unchanged(ctx, nodePool); err != nil {
			return err
		}
		errs := make([]error, len(batch))
		workqueue.ParallelizeUntil(ctx, len(batch), len(batch), func(i int) {
			errs[i] = c.delete(ctx, batch[i], confirmed.Why(batch[i]))
		})
		failures = append(failures, errs...)
	}
	return errors.Join(failures...)
}

func (c *Controller) delete(ctx context.Context, pick order.Pick, why string) error {
	if err := c.writer.Delete(ctx, pick.Claim.DeepCopy(), client.Preconditions{UID: &pick.Claim.UID}); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("deleting nodeclaim %s, %w", pick.Claim.Name, err))
	}
	log.FromContext(ctx).Info("deleted nodeclaim to reach replicas", "NodeClaim", klog.KObj(pick.Claim), "why", why)
	selected := events.Event{
		InvolvedObject: pick.Claim,
		Type:           corev1.EventTypeNormal,
		Reason:         apis.EventScaleDownSelected,
		Message:        fmt.Sprintf("Chosen to scale NodePool %s to %d: %s", pick.Pool.Name, *pick.Pool.Spec.Replicas, why),
	}
	c.recorder.Publish(selected)
	if pick.Node.Node != nil {
		selected.InvolvedObject = pick.Node.Node
		c.recorder.Publish(selected)
	}
	return nil
}
