// Package groups makes a group's removal all or nothing. The decision is one write to the NodePool, made before the
// first delete; from then on the controller here finishes the removal, whatever becomes of the one that began it.
// A static pool's nodes that wait for a surge are put on the same record.
package groups

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/operator/injection"
	nodeclaimutils "sigs.k8s.io/karpenter/pkg/utils/nodeclaim"
	nodepoolutils "sigs.k8s.io/karpenter/pkg/utils/nodepool"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/debounce"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

const period = 2 * time.Second

// Controller deletes the NodeClaims on a pool's record, and takes them off it once they are gone.
type Controller struct {
	kube          client.Client
	live          client.Reader
	cloudProvider cloudprovider.CloudProvider
	mayDelete     func(types.UID) bool
	// unfinished repeats the records by pool, since a tool that rewrites a NodePool can drop its annotation.
	unfinished map[types.UID]sets.Set[types.UID]
}

// NewController takes a client that reads from the cache, and a reader that goes to the API server. mayDelete is false
// of a NodeClaim whose pods are still waiting for their successors.
func NewController(kube client.Client, live client.Reader, cloudProvider cloudprovider.CloudProvider, mayDelete func(types.UID) bool) *Controller {
	return &Controller{kube: kube, live: live, cloudProvider: cloudProvider, mayDelete: mayDelete, unfinished: map[types.UID]sets.Set[types.UID]{}}
}

// Name implements operatorpkg's controller.Controller.
func (c *Controller) Name() string { return "scaledown.groups" }

// Reconcile rolls one pool's removals forward.
func (c *Controller) Reconcile(ctx context.Context, nodePool *v1.NodePool) (reconcile.Result, error) {
	ctx = injection.WithControllerName(ctx, c.Name())
	removing := marks.UIDs(nodePool, marks.RemovingAnnotationKey).Union(c.unfinished[nodePool.UID])
	if removing.Len() == 0 || !nodepoolutils.IsManaged(nodePool, c.cloudProvider) {
		return reconcile.Result{}, nil
	}
	c.unfinished[nodePool.UID] = removing
	present, waiting, err := c.deleteAll(ctx, c.kube, nodePool, removing)
	// The cache may also lack a NodeClaim because it is very new.
	if err == nil && !present.Equal(removing) {
		present, waiting, err = c.deleteAll(ctx, c.live, nodePool, removing)
	}
	if err == nil {
		// Nobody can undo a delete, so only those that wait need to be remembered.
		if c.unfinished[nodePool.UID] = waiting; waiting.Len() == 0 {
			delete(c.unfinished, nodePool.UID)
		}
		err = removal.SetRecord(ctx, c.kube, nodePool, present)
	}
	if err != nil && !apierrors.IsConflict(err) {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: period}, nil
}

// deleteAll returns those of the NodeClaims that still exist, and those of them that may not be deleted yet.
func (c *Controller) deleteAll(ctx context.Context, reader client.Reader, nodePool *v1.NodePool, uids sets.Set[types.UID]) (present, waiting sets.Set[types.UID], _ error) {
	claims := &v1.NodeClaimList{}
	if err := reader.List(ctx, claims, nodeclaimutils.ForNodePool(nodePool.Name), client.UnsafeDisableDeepCopy); err != nil {
		return nil, nil, fmt.Errorf("listing nodeclaims, %w", err)
	}
	present, waiting = sets.New[types.UID](), sets.New[types.UID]()
	var errs []error
	for i := range claims.Items {
		claim := &claims.Items[i]
		if !uids.Has(claim.UID) {
			continue
		}
		present.Insert(claim.UID)
		if !claim.DeletionTimestamp.IsZero() {
			continue
		}
		if !c.mayDelete(claim.UID) {
			waiting.Insert(claim.UID)
			continue
		}
		if err := c.kube.Delete(ctx, claim.DeepCopy(), client.Preconditions{UID: &claim.UID}); client.IgnoreNotFound(err) != nil {
			errs = append(errs, fmt.Errorf("deleting nodeclaim %s with its group, %w", claim.Name, err))
		} else {
			log.FromContext(ctx).V(1).Info("deleted nodeclaim with its group", "NodeClaim", klog.KObj(claim))
		}
	}
	return present, waiting, errors.Join(errs...)
}

// Register implements operatorpkg's controller.Controller.
func (c *Controller) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).
		Named(c.Name()).
		For(&v1.NodePool{}, builder.WithPredicates(predicate.AnnotationChangedPredicate{})).
		WithOptions(debounce.Options(period)).
		Complete(reconcile.AsReconciler(m.GetClient(), c))
}
