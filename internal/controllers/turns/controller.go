// Package turns keeps on each NodePool the record of whose turn it is in its rollout.
package turns

import (
	"context"
	"fmt"
	"time"

	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	"github.com/samber/lo"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/debounce"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// period is the time between passes. A pass decides nothing itself, and so costs next to nothing.
const period = 2 * time.Second

// Controller writes down what the last decision found.
type Controller struct {
	kube    client.Client
	tracker *removal.Tracker
}

// NewController returns a Controller.
func NewController(kube client.Client, tracker *removal.Tracker) *Controller {
	return &Controller{kube: kube, tracker: tracker}
}

// Name implements operatorpkg's controller.Controller.
func (c *Controller) Name() string { return "scaledown.turns" }

// Reconcile makes one pass.
func (c *Controller) Reconcile(ctx context.Context) (reconciler.Result, error) {
	pools := &v1.NodePoolList{}
	if err := c.kube.List(ctx, pools, client.UnsafeDisableDeepCopy); err != nil {
		return reconciler.Result{}, fmt.Errorf("listing nodepools, %w", err)
	}
	if err := c.tracker.SaveTurns(ctx, c.kube, lo.ToSlicePtr(pools.Items)); err != nil {
		return reconciler.Result{}, err
	}
	return reconciler.Result{RequeueAfter: period}, nil
}

// Register implements operatorpkg's controller.Controller.
func (c *Controller) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).
		Named(c.Name()).
		WatchesRawSource(singleton.Source()).
		WithOptions(debounce.Options(period)).
		Complete(singleton.AsReconciler(c))
}
