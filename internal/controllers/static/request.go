package static

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/fetch"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// closeRequest forgets a "kubectl scaledown remove" once the pool is at its replicas, whether its nodes have gone or
// replicas have been raised again. Left there, it would steer some later scale-down.
func (c *Controller) closeRequest(ctx context.Context, nodePool *v1.NodePool) error {
	objects, err := fetch.Pool(ctx, c.live, nodePool)
	if err != nil {
		return err
	}
	pool := c.source.Build(ctx, objects).Pools[nodePool.Name]
	// A disruption can still be abandoned, and the node would then count again.
	if pool.Surplus() > 0 || slices.ContainsFunc(pool.Nodes, func(n *inventory.Node) bool { return n.Requested && n.Leaving() && !n.Deleting }) {
		return nil
	}
	closed := nodePool.DeepCopy()
	marks.SetUIDs(closed, apis.RemoveNextAnnotationKey, nil)
	err = c.writer.Patch(ctx, closed, client.MergeFromWithOptions(nodePool, client.MergeFromWithOptimisticLock{}))
	if err != nil && !apierrors.IsConflict(err) {
		return client.IgnoreNotFound(fmt.Errorf("removing %s, %w", apis.RemoveNextAnnotationKey, err))
	}
	return nil
}
