package plugin

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// recordTimeout outlasts a restart of the API server.
const recordTimeout = time.Minute

// record repeats a request on its NodeClaims. The controller does that too, so a failure here is none. But until one of
// us has, a rewrite of the pool or the loss of another node ends the request, and an outage delays the controller as well.
func (c cluster) record(ctx context.Context, nodes []*inventory.Node, pool *v1.NodePool) {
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
