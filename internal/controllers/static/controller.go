// Package static shrinks static NodePools to their replicas, in place of core's controller of the same name.
//
// It keeps no memory between reconciles, so a restart, a repeat or a change of mind cannot make it remove too much.
package static

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator/injection"
	nodeclaimutils "sigs.k8s.io/karpenter/pkg/utils/nodeclaim"
	nodepoolutils "sigs.k8s.io/karpenter/pkg/utils/nodepool"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/debounce"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/scaledown"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

const (
	// restingPeriod is a safety net: events announce every change that can leave a pool too large.
	restingPeriod = time.Minute
	// workingPeriod applies while a pool has more NodeClaims than replicas. It also notices jobs ending and deadlines.
	workingPeriod = 2 * time.Second
	firstRetry    = 100 * time.Millisecond
	parallelPools = 10
)

// Controller removes the nodes by which a static pool exceeds its replicas.
type Controller struct {
	source  fetch.Source
	tracker *removal.Tracker
	live    client.Reader
	// livePods skips the check of metadata, which for one node's pods costs as much as reading them.
	livePods client.Reader
	writer   client.Writer
	recorder events.Recorder
}

// NewController takes a reader that goes to the API server: no node is removed on the word of a cache.
func NewController(source fetch.Source, tracker *removal.Tracker, live client.Reader, writer client.Writer, recorder events.Recorder) *Controller {
	return &Controller{source: source, tracker: tracker, live: fetch.Verified(source.Cache, live), livePods: live, writer: writer, recorder: recorder}
}

// Name is core's name for this job, so that dashboards and log filters keep working.
func (c *Controller) Name() string { return "static.deprovisioning" }

// Reconcile brings one pool down to its replicas.
func (c *Controller) Reconcile(ctx context.Context, nodePool *v1.NodePool) (reconcile.Result, error) {
	ctx = injection.WithControllerName(ctx, c.Name())
	if !c.source.Manages(nodePool) || !nodepoolutils.IsStatic(nodePool) || !nodePool.DeletionTimestamp.IsZero() {
		return reconcile.Result{}, nil
	}
	oversized, requested, err := c.findWork(ctx, nodePool)
	if err == nil && !oversized && !requested {
		return reconcile.Result{RequeueAfter: restingPeriod}, nil
	}
	if err == nil && requested {
		err = c.keepRequest(ctx, nodePool)
	}
	if err == nil {
		err = c.shrink(ctx, nodePool)
	}
	if err != nil && !errors.Is(err, errPoolChanged) {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: workingPeriod}, nil
}

// findWork is the cheap test that spares a pool at its size everything else.
func (c *Controller) findWork(ctx context.Context, nodePool *v1.NodePool) (oversized, requested bool, err error) {
	claims := &v1.NodeClaimList{}
	if err := c.source.Cache.List(ctx, claims, nodeclaimutils.ForNodePool(nodePool.Name), client.UnsafeDisableDeepCopy); err != nil {
		return false, false, fmt.Errorf("listing nodeclaims, %w", err)
	}
	undeleted, requested := int64(0), nodePool.Annotations[marks.RemoveNextAnnotationKey] != ""
	for i := range claims.Items {
		if claim := &claims.Items[i]; claim.DeletionTimestamp.IsZero() {
			undeleted++
			record, _ := marks.RequestOf(claim)
			requested = requested || record != nil && record.Pool == nodePool.UID
		}
	}
	return undeleted > *nodePool.Spec.Replicas, requested, nil
}

func (c *Controller) shrink(ctx context.Context, nodePool *v1.NodePool) error {
	inv, err := c.source.Pool(ctx, nodePool)
	if err != nil {
		return err
	}
	pool := inv.Pools[nodePool.Name]
	proposal := scaledown.For(pool)
	if len(proposal.Due()) == 0 {
		c.warnIfHeld(pool, proposal)
		return nil
	}
	// Confirming is dear, so first see whether the cap has room.
	if c.source.Cap > 0 {
		decisions, err := c.tracker.Decide(ctx)
		if err != nil || len(decisions.Queue(turnOf(pool.Active)).Starts()) == 0 {
			return err
		}
	}
	live, confirmed, err := c.confirm(ctx, nodePool, proposal)
	if err != nil {
		return err
	}
	return c.remove(ctx, nodePool, live, confirmed)
}

// turnOf offers these nodes for a scale-down. They may be of another inventory than the decisions.
func turnOf(nodes []*inventory.Node) decide.Chance {
	offered := sets.New(inventory.UIDs(nodes)...)
	return decide.Chance{Method: decide.ByScaleDown, Offered: func(n *inventory.Node) bool { return offered.Has(n.Claim.UID) }}
}

// Register implements operatorpkg's controller.Controller.
func (c *Controller) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).
		Named(c.Name()).
		For(&v1.NodePool{}, builder.WithPredicates(
			predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}),
		)).
		Watches(&v1.NodeClaim{},
			nodepoolutils.NodeClaimEventHandler(nodepoolutils.WithClient(m.GetClient()), nodepoolutils.WithStaticOnly),
			builder.WithPredicates(predicate.Funcs{UpdateFunc: disruptionAbandoned}),
		).
		WithOptions(controller.Options{MaxConcurrentReconciles: parallelPools, RateLimiter: debounce.Options(firstRetry).RateLimiter}).
		Complete(reconcile.AsReconciler(m.GetClient(), c))
}

// disruptionAbandoned reports that a node counts again, perhaps beside the replacement that was launched for it.
func disruptionAbandoned(e event.UpdateEvent) bool {
	disrupting := func(o client.Object) bool {
		claim, ok := o.(*v1.NodeClaim)
		return ok && inventory.IsTrue(claim, v1.ConditionTypeDisruptionReason)
	}
	return disrupting(e.ObjectOld) && !disrupting(e.ObjectNew)
}
