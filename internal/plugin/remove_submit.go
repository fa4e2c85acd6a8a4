package plugin

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/locked"
)

// submit is the one write that has the extension remove nodes. A change to the pool's status alone, which is frequent, needs no new plan.
func (c cluster) submit(ctx context.Context, req *request) error {
	var live *v1.NodePool
	err := locked.Retry(func() error {
		live = &v1.NodePool{}
		if err := c.Get(ctx, client.ObjectKeyFromObject(req.nodePool), live); err != nil {
			return err
		}
		if !inventory.AsksTheSame(live, req.nodePool) {
			return errPoolChanged
		}
		patch := locked.Patch(live)
		live.Spec.Replicas = &req.outcome.Replicas.After
		marks.SetUIDs(live, marks.RemoveNextAnnotationKey, marks.UIDs(live, marks.RemoveNextAnnotationKey).Union(uidsOf(req.fresh)))
		return c.Patch(ctx, live, patch)
	})
	if apierrors.IsConflict(err) {
		return errPoolChanged
	} else if err != nil {
		return fmt.Errorf("lowering the replicas of nodepool %s, %w", req.nodePool.Name, err)
	}
	c.record(ctx, req.fresh, live)
	return nil
}
