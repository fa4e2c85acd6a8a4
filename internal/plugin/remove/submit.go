package remove

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/locked"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
)

// recordTimeout outlasts a restart of the API server.
const recordTimeout = time.Minute

// record repeats a request on its NodeClaims. The controller does that too, so a failure here is none. But until one of
// us has, a rewrite of the pool or the loss of another node ends the request, and an outage delays the controller as well.
func record(ctx context.Context, c cluster.Client, nodes []*inventory.Node, pool *v1.NodePool) {
	giveUp := time.Now().Add(recordTimeout)
	for _, n := range nodes {
		patch := client.RawPatch(types.MergePatchType, marks.RequestPatch(n.Claim, marks.RequestFor(pool, "")))
		_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
			err := c.Patch(ctx, n.Claim.DeepCopy(), patch)
			final := err == nil || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsConflict(err)
			return final || time.Now().After(giveUp), nil
		})
	}
}

// submit is the one write that has the extension remove nodes. A change to the pool's status alone, which is frequent, needs no new plan.
func submit(ctx context.Context, c cluster.Client, req *Request) error {
	var live *v1.NodePool
	err := locked.Retry(func() error {
		live = &v1.NodePool{}
		if err := c.Get(ctx, client.ObjectKeyFromObject(req.NodePool), live); err != nil {
			return err
		}
		if !inventory.AsksTheSame(live, req.NodePool) {
			return cluster.ErrPoolChanged
		}
		patch := locked.Patch(live)
		live.Spec.Replicas = &req.Outcome.Replicas.After
		marks.SetUIDs(live, marks.RemoveNextAnnotationKey, marks.UIDs(live, marks.RemoveNextAnnotationKey).Union(cluster.UIDsOf(req.fresh)))
		return c.Patch(ctx, live, patch)
	})
	if apierrors.IsConflict(err) {
		return cluster.ErrPoolChanged
	} else if err != nil {
		return fmt.Errorf("lowering the replicas of nodepool %s, %w", req.NodePool.Name, err)
	}
	record(ctx, c, req.fresh, live)
	return nil
}
