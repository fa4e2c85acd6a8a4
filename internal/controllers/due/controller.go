// Package due has core mark as Drifted the nodes that are due: too old for replace-after, or named with replace.
package due

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	nodeclaimutils "sigs.k8s.io/karpenter/pkg/utils/nodeclaim"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
)

const parallelWrites = 10

// Controller calls core's nodeclaim.disruption at the moments that it does not notice: when a node comes of age, and
// when the annotations of its Node change. By itself it would look up to 5 minutes later.
type Controller struct {
	source        fetch.Source
	cloudProvider cloudprovider.CloudProvider
	marker        reconcile.ObjectReconciler[*v1.NodeClaim]
}

// NewController takes core's controller, built around Provider.
func NewController(source fetch.Source, cloudProvider cloudprovider.CloudProvider, marker reconcile.ObjectReconciler[*v1.NodeClaim]) *Controller {
	return &Controller{source: source, cloudProvider: cloudProvider, marker: marker}
}

// Name implements operatorpkg's controller.Controller.
func (c *Controller) Name() string { return "scaledown.due" }

// Reconcile brings one NodeClaim up to date.
func (c *Controller) Reconcile(ctx context.Context, claim *v1.NodeClaim) (reconcile.Result, error) {
	really, marked := inventory.DriftOf(claim)
	if really || !claim.DeletionTimestamp.IsZero() {
		return reconcile.Result{}, nil
	}
	now := c.source.Clock.Now()
	asked, err := c.source.Replacement(ctx, claim)
	switch {
	case err != nil:
		return reconcile.Result{}, err
	case asked.Due != marked:
		// Its write, or the one that it conflicts with, brings another reconcile.
		_, err = c.marker.Reconcile(ctx, claim)
		return reconcile.Result{}, err
	case asked.At.After(now):
		return reconcile.Result{RequeueAfter: asked.At.Sub(now)}, nil
	default:
		return reconcile.Result{}, nil
	}
}

// Register implements operatorpkg's controller.Controller.
func (c *Controller) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).
		Named(c.Name()).
		For(&v1.NodeClaim{}, builder.WithPredicates(nodeclaimutils.IsManagedPredicateFuncs(c.cloudProvider))).
		Watches(&corev1.Node{}, nodeclaimutils.NodeEventHandler(m.GetClient(), c.cloudProvider), builder.WithPredicates(predicate.AnnotationChangedPredicate{})).
		Watches(&v1.NodePool{}, nodeclaimutils.NodePoolEventHandler(m.GetClient(), c.cloudProvider),
			builder.WithPredicates(predicate.Or(predicate.AnnotationChangedPredicate{}, predicate.GenerationChangedPredicate{}))).
		WithOptions(controller.Options{MaxConcurrentReconciles: parallelWrites}).
		Complete(reconcile.AsReconciler(m.GetClient(), c))
}
