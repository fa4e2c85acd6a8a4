package static

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/scaledown"
	"github.com/karpenter-scaledown/scaledown/internal/locked"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// usesRemoveKey is the cheap test of whether one of the pool's nodes has the remove key, or a record of one.
func (c *Controller) usesRemoveKey(ctx context.Context, nodePool *v1.NodePool, claims []*v1.NodeClaim) (bool, error) {
	if slices.ContainsFunc(claims, func(claim *v1.NodeClaim) bool {
		record, _ := marks.RequestOf(claim)
		return hasRemoveKey(claim) || record != nil && record.ByKey
	}) {
		return true, nil
	}
	nodes := &corev1.NodeList{}
	if err := c.source.Cache.List(ctx, nodes, client.MatchingLabels{v1.NodePoolLabelKey: nodePool.Name}, client.UnsafeDisableDeepCopy); err != nil {
		return false, fmt.Errorf("listing nodes, %w", err)
	}
	return slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool { return hasRemoveKey(&node) }), nil
}

func hasRemoveKey(object client.Object) bool {
	_, present := object.GetAnnotations()[apis.RemoveAnnotationKey]
	return present
}

// recordKeys writes what has become of each remove key. A named node goes even if the pool must launch another for it,
// so the plan is confirmed first, as for a delete. No removal waits for these records.
func (c *Controller) recordKeys(ctx context.Context, nodePool *v1.NodePool) error {
	records, err := c.engine.Records(ctx)
	if err != nil {
		return err
	}
	inv, err := c.source.Pool(ctx, nodePool, records)
	if err != nil {
		return err
	}
	cached := scaledown.For(inv.Pools[nodePool.Name])
	if len(scaledown.KeyRecords(inv.Pools[nodePool.Name], cached)) == 0 {
		return nil
	}
	live, confirmed, err := c.confirm(ctx, nodePool, cached, records)
	if err != nil {
		return err
	}
	if err := c.unchanged(ctx, nodePool); err != nil {
		return err
	}
	for n, record := range scaledown.KeyRecords(live.Pools[nodePool.Name], confirmed) {
		claim := n.Claim.DeepCopy()
		marks.SetRequest(claim, record)
		// The lock spares the record of a command that has just begun.
		if err := c.writer.Patch(ctx, claim, locked.Patch(n.Claim)); apierrors.IsConflict(err) {
			return errPoolChanged
		} else if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("writing %s on nodeclaim %s, %w", marks.RemoveRequestedAnnotationKey, claim.Name, err)
		}
	}
	return nil
}
