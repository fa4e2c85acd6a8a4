package gate

import (
	"context"
	"errors"
	"time"

	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/controllers/nodeclaim/expiration"
	nodeclaimutils "sigs.k8s.io/karpenter/pkg/utils/nodeclaim"
)

// pausedRetry is how soon after a pause an expired node goes.
const pausedRetry = 5 * time.Second

var errPaused = errors.New("disruption is paused")

func (g *Gate) expire(ctx context.Context, claim *v1.NodeClaim, opts ...client.DeleteOption) error {
	defer g.engine.Committing()()
	if g.engine.Paused(ctx, claim.Labels[v1.NodePoolLabelKey]) {
		return errPaused
	}
	return g.Client.Delete(ctx, claim, opts...)
}

// Expiry is core's controller of that job, for which a pause is no error. It would log each try, and back off for minutes.
type Expiry struct {
	*expiration.Controller
	CloudProvider cloudprovider.CloudProvider
}

// Reconcile deletes a NodeClaim that has expired, unless a pause keeps it.
func (e Expiry) Reconcile(ctx context.Context, claim *v1.NodeClaim) (reconcile.Result, error) {
	result, err := e.Controller.Reconcile(ctx, claim)
	if errors.Is(err, errPaused) {
		return reconcile.Result{RequeueAfter: pausedRetry}, nil
	}
	return result, err
}

// Register implements operatorpkg's controller.Controller.
func (e Expiry) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).
		Named(e.Name()).
		For(&v1.NodeClaim{}, builder.WithPredicates(nodeclaimutils.IsManagedPredicateFuncs(e.CloudProvider))).
		Complete(reconcile.AsReconciler(m.GetClient(), e))
}
