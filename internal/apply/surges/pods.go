package surges

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/locked"
	"github.com/karpenter-scaledown/scaledown/internal/metrics"
)

// edit changes a pod in one locked patch. It reports false if the pod has changed or gone, which the next pass sees.
func (c *Controller) edit(ctx context.Context, cached *corev1.Pod, change func(*corev1.Pod)) (bool, error) {
	pod, patch := cached.DeepCopy(), locked.Patch(cached)
	change(pod)
	err := c.writer.Patch(ctx, pod, patch)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// release stops at the first pod that the API server refuses, and returns its answer too.
func (c *Controller) release(ctx context.Context, inv *inventory.Inventory, surges []*inventory.Surge) (refusal string, _ error) {
	for _, s := range surges {
		record := inv.ReleaseRecord(s)
		released, err := c.edit(ctx, s.Pod, func(pod *corev1.Pod) { marks.ReleasePod(pod, record) })
		if err != nil {
			return err.Error(), fmt.Errorf("releasing pod %s, %w", client.ObjectKeyFromObject(s.Pod), err)
		}
		if released {
			c.notifier.started(s, record)
		}
	}
	return "", nil
}

// confirm reports whether the API server has the served pods and their successors as the cache showed them.
func (c *Controller) confirm(ctx context.Context, nodes []*inventory.Node) (bool, error) {
	for _, n := range nodes {
		for _, s := range n.SurgesIn(inventory.SurgeServed) {
			for _, cached := range lo.Compact([]*corev1.Pod{s.Pod, s.Successor}) {
				stored := &corev1.Pod{}
				if err := c.live.Get(ctx, client.ObjectKeyFromObject(cached), stored); err != nil || stored.ResourceVersion != cached.ResourceVersion {
					return false, client.IgnoreNotFound(err)
				}
			}
		}
	}
	return true, nil
}

// handBack gives pods back to their ReplicaSets, each of which then deletes a pod: one that is not Ready, if it has any.
func (c *Controller) handBack(ctx context.Context, surges []*inventory.Surge) (errs error) {
	for _, s := range surges {
		restored, err := c.edit(ctx, s.Pod, func(pod *corev1.Pod) { marks.RestorePod(pod) })
		if err != nil {
			errs = errors.Join(errs, fmt.Errorf("handing back pod %s, %w", client.ObjectKeyFromObject(s.Pod), err))
		} else if restored {
			c.notifier.undone(s, metrics.SurgeCalledOff, interruption(s))
		}
	}
	return errs
}

// interruption says why a pod is handed back although no attempt has asked for that.
func interruption(s *inventory.Surge) string {
	switch {
	case s.State == inventory.SurgeVoid:
		return string(s.Why)
	case s.Node.Deleting:
		return "its node was deleted before a successor was Ready"
	default:
		return "the node's removal was interrupted, as by a restart of Karpenter"
	}
}

// recordFailures starts the back-off of the nodes whose pods have failed.
func (c *Controller) recordFailures(ctx context.Context, nodes []*inventory.Node, failures []surge.Failure, now time.Time) (errs error) {
	for _, n := range nodes {
		record, failed := surge.BackOff(n, failures, now)
		if !failed {
			continue
		}
		if err := c.writer.Patch(ctx, n.Claim.DeepCopy(), client.RawPatch(types.MergePatchType, marks.UndonePatch(n.Claim, record))); client.IgnoreNotFound(err) != nil {
			errs = errors.Join(errs, fmt.Errorf("writing %s on nodeclaim %s, %w", marks.SurgeUndoneAnnotationKey, n.Claim.Name, err))
		}
	}
	return errs
}
