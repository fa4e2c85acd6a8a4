// Package poolkeys copies to each NodeClaim the keys of its NodePool that protect pods. Deleting a NodePool is what
// starts its nodes' drains, so by the time that the keys are needed, the NodePool is gone.
package poolkeys

import (
	"context"
	"fmt"
	"maps"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
)

const parallelWrites = 10

// Controller keeps the copies up to date. A pool without those keys costs no write.
type Controller struct {
	kube        client.Client
	keys        keys.Reader
	nodeClasses fetch.NodeClasses
}

// NewController returns a Controller.
func NewController(kube client.Client, reader keys.Reader, nodeClasses fetch.NodeClasses) *Controller {
	return &Controller{kube: kube, keys: reader, nodeClasses: nodeClasses}
}

// Name implements operatorpkg's controller.Controller.
func (c *Controller) Name() string { return "scaledown.poolkeys" }

// Reconcile brings one NodeClaim up to date.
func (c *Controller) Reconcile(ctx context.Context, claim *v1.NodeClaim) (reconcile.Result, error) {
	wanted, found, err := c.keysFor(ctx, claim)
	if !found {
		return reconcile.Result{}, err
	}
	if copied, err := marks.PoolKeysOf(claim); err == nil && maps.Equal(copied, wanted) {
		return reconcile.Result{}, nil
	}
	if err := c.kube.Patch(ctx, claim, client.RawPatch(types.MergePatchType, marks.PoolKeysPatch(claim, wanted))); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, fmt.Errorf("writing %s, %w", marks.NodePoolKeysAnnotationKey, err)
	}
	return reconcile.Result{}, nil
}

// keysFor finds nothing once the NodeClaim's pool is gone.
func (c *Controller) keysFor(ctx context.Context, claim *v1.NodeClaim) (_ marks.PoolKeys, found bool, _ error) {
	name, pool := claim.Labels[v1.NodePoolLabelKey], &v1.NodePool{}
	if name == "" || !c.nodeClasses.Has(claim.Spec.NodeClassRef.GroupKind()) {
		return nil, false, nil
	}
	if err := c.kube.Get(ctx, client.ObjectKey{Name: name}, pool, client.UnsafeDisableDeepCopy); err != nil {
		return nil, false, client.IgnoreNotFound(err)
	}
	return c.keys.Pool(pool.Annotations).ForDrains(), inventory.BelongsTo(claim, pool), nil
}

// Register implements operatorpkg's controller.Controller.
func (c *Controller) Register(_ context.Context, m manager.Manager) error {
	onAnnotations := builder.WithPredicates(predicate.AnnotationChangedPredicate{})
	return controllerruntime.NewControllerManagedBy(m).
		Named(c.Name()).
		For(&v1.NodeClaim{}, onAnnotations).
		Watches(&v1.NodePool{}, handler.EnqueueRequestsFromMapFunc(c.claimsOf), onAnnotations).
		WithOptions(controller.Options{MaxConcurrentReconciles: parallelWrites}).
		Complete(reconcile.AsReconciler(m.GetClient(), c))
}

func (c *Controller) claimsOf(ctx context.Context, pool client.Object) []reconcile.Request {
	claims := &v1.NodeClaimList{}
	if err := c.kube.List(ctx, claims, client.MatchingLabels{v1.NodePoolLabelKey: pool.GetName()}, client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "failed listing nodeclaims", "NodePool", pool.GetName())
	}
	return lo.Map(claims.Items, func(claim v1.NodeClaim, _ int) reconcile.Request {
		return reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&claim)}
	})
}

// Client returns a client that creates NodeClaims with their copy. A second write would get in the way of the launch.
func (c *Controller) Client() client.Client { return copying{Client: c.kube, controller: c} }

type copying struct {
	client.Client
	controller *Controller
}

func (c copying) Create(ctx context.Context, object client.Object, opts ...client.CreateOption) error {
	if claim, ok := object.(*v1.NodeClaim); ok {
		// After a failure, Reconcile makes the copy.
		if wanted, _, _ := c.controller.keysFor(ctx, claim); len(wanted) > 0 {
			marks.SetPoolKeys(claim, wanted)
		}
	}
	return c.Client.Create(ctx, object, opts...)
}
