// Package static shrinks static NodePools to their replicas, in place of core's controller of the same name.
//
// It remembers no choice between reconciles, so a restart, a repeat or a change of mind cannot make it remove too much.
package static

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/cache"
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
	"github.com/karpenter-scaledown/scaledown/internal/apply/records"
	"github.com/karpenter-scaledown/scaledown/internal/apply/taints"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/debounce"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/scaledown"
	"github.com/karpenter-scaledown/scaledown/internal/engine"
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
	engine  *engine.Engine
	records *records.Writer
	live    client.Reader
	// livePods skips the check of metadata, which for one node's pods costs as much as reading them.
	livePods client.Reader
	writer   client.Writer
	taints   *taints.Writer
	recorder events.Recorder
	// inertSince has when each record of a request was first seen ahead of its pool.
	inertSince *cache.Expiring
}

// NewController takes a reader that goes to the API server: no node is removed on the word of a cache.
func NewController(source fetch.Source, engine *engine.Engine, records *records.Writer, live client.Reader, writer client.Writer, recorder events.Recorder) *Controller {
	return &Controller{
		source: source, engine: engine, records: records, live: fetch.Verified(source.Cache, live), livePods: live, writer: writer,
		taints:   taints.NewWriter(writer, source.Clock, "not steering the nodes that wait for the cap, so their pods may move twice"),
		recorder: recorder, inertSince: cache.NewExpiringWithClock(source.Clock),
	}
}

// Name is core's name for this job, so that dashboards and log filters keep working.
func (c *Controller) Name() string { return "static.deprovisioning" }

// Reconcile brings one pool down to its replicas.
func (c *Controller) Reconcile(ctx context.Context, nodePool *v1.NodePool) (reconcile.Result, error) {
	ctx = injection.WithControllerName(ctx, c.Name())
	if !c.source.Manages(nodePool) || !nodepoolutils.IsStatic(nodePool) || !nodePool.DeletionTimestamp.IsZero() {
		return reconcile.Result{}, nil
	}
	found, err := c.findWork(ctx, nodePool)
	if err == nil {
		err = c.eraseInert(ctx, nodePool, found.inert)
	}
	period := restingPeriod
	if err == nil && (found.oversized || found.requested) {
		period, err = workingPeriod, c.shrink(ctx, nodePool, found.requested)
	}
	if err == nil && found.keyed {
		err = c.recordKeys(ctx, nodePool)
	}
	if errors.Is(err, errPoolChanged) {
		return reconcile.Result{RequeueAfter: workingPeriod}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: period}, nil
}

// work is what a pool's NodeClaims show at a glance.
type work struct {
	oversized, requested, keyed bool
	// inert have a record of a request for a generation that the pool has not reached.
	inert []*v1.NodeClaim
}

// findWork is the cheap test that spares a pool at its size everything else.
func (c *Controller) findWork(ctx context.Context, nodePool *v1.NodePool) (work, error) {
	claims := &v1.NodeClaimList{}
	if err := c.source.Cache.List(ctx, claims, nodeclaimutils.ForNodePool(nodePool.Name), client.UnsafeDisableDeepCopy); err != nil {
		return work{}, fmt.Errorf("listing nodeclaims, %w", err)
	}
	undeleted := lo.Filter(lo.ToSlicePtr(claims.Items), func(claim *v1.NodeClaim, _ int) bool { return claim.DeletionTimestamp.IsZero() })
	found := work{oversized: int64(len(undeleted)) > *nodePool.Spec.Replicas, requested: inventory.HasRequest(nodePool, undeleted)}
	for _, claim := range undeleted {
		if record, _ := marks.RequestOf(claim); record != nil && record.Pool == nodePool.UID && record.Generation > nodePool.Generation {
			found.inert = append(found.inert, claim)
		}
	}
	var err error
	found.keyed, err = c.usesRemoveKey(ctx, nodePool, undeleted)
	return found, err
}

func (c *Controller) shrink(ctx context.Context, nodePool *v1.NodePool, requested bool) error {
	records, err := c.engine.Records(ctx)
	if err == nil && (requested || inventory.HasCopiedRequest(nodePool, records)) {
		err = c.keepRequest(ctx, nodePool, records)
	}
	if err != nil {
		return err
	}
	inv, err := c.source.Pool(ctx, nodePool, records)
	if err != nil {
		return err
	}
	pool := inv.Pools[nodePool.Name]
	proposal := scaledown.For(pool)
	if len(proposal.Due()) == 0 || pool.Pause != nil {
		c.warnIfHeld(pool, proposal)
		return nil
	}
	// Confirming is dear, so first see whether the cap has room.
	if room, err := c.capHasRoom(ctx, pool); err != nil || !room {
		return err
	}
	live, confirmed, err := c.confirm(ctx, nodePool, proposal, records)
	if err != nil {
		return err
	}
	return c.remove(ctx, nodePool, live, confirmed)
}

// capHasRoom is also true if one of the pool's nodes still has its place, from a delete that timed out.
func (c *Controller) capHasRoom(ctx context.Context, pool *inventory.Pool) (bool, error) {
	if c.source.Cap == 0 {
		return true, nil
	}
	plan, err := c.engine.Plan(ctx)
	if err != nil {
		return false, err
	}
	active := sets.New(inventory.UIDs(pool.Active)...)
	chance := decide.Chance{Method: decide.ByScaleDown, Offered: func(n *inventory.Node) bool { return active.Has(n.Claim.UID) }}
	return len(plan.Queue(chance).Starts()) > 0 || slices.ContainsFunc(plan.Removals, func(r removal.Removal) bool {
		return r.Chosen && r.Method == decide.ByScaleDown && active.HasAny(r.Claims()...)
	}), nil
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
			builder.WithPredicates(predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
				return disruptionAbandoned(e) || hasRemoveKey(e.ObjectOld) != hasRemoveKey(e.ObjectNew)
			}}),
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
