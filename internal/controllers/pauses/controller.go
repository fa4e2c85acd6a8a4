// Package pauses says on each DisruptionPause that it has taken hold, and deletes it once it has run out.
package pauses

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/karpenter/pkg/operator/injection"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/debounce"
	"github.com/karpenter-scaledown/scaledown/internal/engine"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
	"github.com/karpenter-scaledown/scaledown/internal/locked"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// retryDelay is the time between two looks at a pause that has not taken hold yet.
const retryDelay = 250 * time.Millisecond

// Brake is what makes a pause take hold.
type Brake interface {
	// Follow is called whenever the pauses that stand may have changed.
	Follow(context.Context, inventory.Pauses)
	// Holds reports whether no further removal can be committed that the pause is meant to stop.
	Holds(context.Context, inventory.Pause) (bool, error)
}

// Controller looks at all pauses in each pass.
type Controller struct {
	source fetch.Source
	writer client.Client
	brake  Brake
	// lease is the name of this controller's Lease.
	lease string
}

// NewController returns a Controller that answers under the name of that Lease.
func NewController(source fetch.Source, writer client.Client, brake Brake, lease string) *Controller {
	return &Controller{source: source, writer: writer, brake: brake, lease: lease}
}

// Name implements operatorpkg's controller.Controller.
func (c *Controller) Name() string { return "scaledown.pauses" }

// Reconcile makes one pass.
func (c *Controller) Reconcile(ctx context.Context) (reconciler.Result, error) {
	ctx = injection.WithControllerName(ctx, c.Name())
	now := c.source.Clock.Now()
	all := c.source.Pauses.Read(ctx, now)
	c.brake.Follow(ctx, all)
	var next time.Time
	var errs []error
	for _, object := range all.Items {
		pause := inventory.PauseOf(object)
		if inventory.Passed(pause.Until, now) {
			errs = append(errs, c.delete(ctx, object))
			continue
		}
		next = inventory.Sooner(next, pause.Until)
		if pause.SeenBy(c.lease) {
			continue
		}
		holds, err := c.brake.Holds(ctx, pause)
		if holds {
			err = c.acknowledge(ctx, object)
		} else {
			next = inventory.Sooner(next, now.Add(retryDelay))
		}
		errs = append(errs, err)
	}
	// An error would take the place of the look at the moment when a pause runs out.
	if err := errors.Join(errs...); err != nil {
		log.FromContext(ctx).Error(err, "failed writing a DisruptionPause; it holds all the same")
		next = inventory.Sooner(next, now.Add(20*retryDelay))
	}
	return reconciler.Result{RequeueAfter: lo.Ternary(next.IsZero(), 0, next.Sub(now))}, nil
}

// delete lets the same manifest pause again, where kubectl apply would find it unchanged.
func (c *Controller) delete(ctx context.Context, pause *v1alpha1.DisruptionPause) error {
	// The lock spares a pause that has just been lengthened.
	err := c.writer.Delete(ctx, pause.DeepCopy(), client.Preconditions{UID: &pause.UID, ResourceVersion: &pause.ResourceVersion})
	return lo.Ternary(apierrors.IsConflict(err), nil, client.IgnoreNotFound(err))
}

func (c *Controller) acknowledge(ctx context.Context, pause *v1alpha1.DisruptionPause) error {
	seen := pause.DeepCopy()
	seen.Status.SeenBy = append(slices.DeleteFunc(seen.Status.SeenBy, func(s v1alpha1.Sighting) bool { return s.Controller == c.lease }),
		v1alpha1.Sighting{Controller: c.lease, ObservedGeneration: pause.Generation})
	err := c.writer.Status().Patch(ctx, seen, locked.Patch(pause))
	if err == nil {
		log.FromContext(ctx).Info("paused disruption", "DisruptionPause", pause.Name, "pool", pause.Spec.NodePool, "for", pause.Spec.For,
			"by", inventory.PauseOf(pause).By(), "reason", pause.Spec.Reason)
	}
	// The write that causes a conflict brings another pass.
	return lo.Ternary(apierrors.IsConflict(err), nil, client.IgnoreNotFound(err))
}

// Register implements operatorpkg's controller.Controller.
func (c *Controller) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).
		Named(c.Name()).
		WatchesRawSource(singleton.Source()).
		WatchesRawSource(c.source.Pauses.Changes(debounce.Always(0))).
		Complete(singleton.AsReconciler(c))
}

// OfEngine is the extension's Brake. Its engine reads the pauses itself, before each commit.
type OfEngine struct{ *engine.Engine }

// Follow has nothing to do.
func (OfEngine) Follow(context.Context, inventory.Pauses) {}

// Holds waits for the commits that began before the pause was known.
func (e OfEngine) Holds(context.Context, inventory.Pause) (bool, error) {
	e.AwaitCommits()
	return true, nil
}
