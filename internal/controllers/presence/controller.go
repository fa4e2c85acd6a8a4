// Package presence is the extension's half of its talk with the plugin. It answers the probe that asks whether it is
// running, and publishes the flags that the plugin needs. Both travel as NodePool annotations, which the plugin can
// already reach, and neither costs a write in a cluster at rest.
package presence

import (
	"context"
	"fmt"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	nodepoolutils "sigs.k8s.io/karpenter/pkg/utils/nodepool"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
)

// conflictDelay lets the cache catch up. A change to the pool's status alone would bring no other reconcile.
const conflictDelay = 100 * time.Millisecond

// Controller keeps those two annotations.
type Controller struct {
	writer        client.Writer
	cloudProvider cloudprovider.CloudProvider
	settings      marks.Settings
}

// NewController returns a Controller.
func NewController(writer client.Writer, cloudProvider cloudprovider.CloudProvider, settings marks.Settings) *Controller {
	return &Controller{writer: writer, cloudProvider: cloudProvider, settings: settings}
}

// Name implements operatorpkg's controller.Controller.
func (c *Controller) Name() string { return "scaledown.presence" }

// Reconcile brings one NodePool up to date.
func (c *Controller) Reconcile(ctx context.Context, nodePool *v1.NodePool) (reconcile.Result, error) {
	changed := nodePool.DeepCopy()
	delete(changed.Annotations, marks.ProbeAnnotationKey)
	marks.SetSettings(changed, c.settings)
	if !nodepoolutils.IsManaged(nodePool, c.cloudProvider) || maps.Equal(changed.Annotations, nodePool.Annotations) {
		return reconcile.Result{}, nil
	}
	// Without the lock, taking away the last annotation would also take any that has been added since.
	if err := c.writer.Patch(ctx, changed, client.MergeFromWithOptions(nodePool, client.MergeFromWithOptimisticLock{})); apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: conflictDelay}, nil
	} else if err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(fmt.Errorf("annotating nodepool, %w", err))
	}
	return reconcile.Result{}, nil
}

// Register implements operatorpkg's controller.Controller.
func (c *Controller) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).
		Named(c.Name()).
		For(&v1.NodePool{}, builder.WithPredicates(predicate.AnnotationChangedPredicate{})).
		Complete(reconcile.AsReconciler(m.GetClient(), c))
}
