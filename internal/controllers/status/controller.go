// Package status publishes why each node stays: the condition, its mirror on the Node, events and metrics.
package status

import (
	"context"
	"time"

	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator/injection"

	"github.com/karpenter-scaledown/scaledown/internal/blockers"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/batch"
	"github.com/karpenter-scaledown/scaledown/internal/fetch"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/options"
)

// period is the time between passes. The controller polls, because much that changes an answer has no event: a timed
// protection ends, a budget's schedule begins, a simulation returns.
const period = 4 * time.Second

// Insight is all that the controller needs of core's state.
type Insight func(*inventory.Inventory) blockers.Insight

// Controller looks at the whole cluster in each pass.
type Controller struct {
	source   fetch.Source
	insight  Insight
	writer   *writer
	notifier notifier
	meter    *meter
}

// NewController returns a Controller.
func NewController(source fetch.Source, insight Insight, kube client.Client, recorder events.Recorder, mirror options.Mirror) *Controller {
	return &Controller{
		source:   source,
		insight:  insight,
		writer:   &writer{kube: kube, clock: source.Clock, mirror: mirror},
		notifier: notifier{recorder: recorder},
		meter:    newMeter(source.CloudProvider),
	}
}

// Name implements operatorpkg's controller.Controller.
func (c *Controller) Name() string { return "scaledown.status" }

// Reconcile makes one pass.
func (c *Controller) Reconcile(ctx context.Context) (reconciler.Result, error) {
	ctx = injection.WithControllerName(ctx, c.Name())
	inv, err := c.source.Cluster(ctx)
	if err != nil {
		return reconciler.Result{}, err
	}
	reports := blockers.Evaluate(inv, c.insight(inv))
	c.meter.measure(ctx, inv, reports)
	c.writer.write(ctx, inv, reports)
	c.notifier.notify(inv, reports)
	c.notifier.warnSkipIgnored(inv)
	return reconciler.Result{RequeueAfter: period}, nil
}

// Register implements operatorpkg's controller.Controller.
func (c *Controller) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).
		Named(c.Name()).
		WatchesRawSource(singleton.Source()).
		WithOptions(batch.Options(period)).
		Complete(singleton.AsReconciler(c))
}
