// Package surge gives pods their successors before a node is drained, and hands them back if that comes to nothing. It
// makes every write to those pods; decide/surge says which.
package surge

import (
	"context"
	"errors"
	"time"

	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator/injection"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/debounce"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// period is the time between passes while a surge is under way. Otherwise there are none.
const period = time.Second

// Barrier keeps new pods off nodes that are past recall.
type Barrier interface {
	Bar(context.Context, []*inventory.Node) error
}

// Controller looks at the whole cluster in each pass. It also runs without the flag, to undo what an earlier run has left.
type Controller struct {
	source  fetch.Source
	tracker *removal.Tracker
	barrier Barrier
	live    client.Reader
	writer  client.Writer
	teller  teller
}

// NewController takes a reader that goes to the API server: no pod is given up on the word of a cache.
func NewController(source fetch.Source, tracker *removal.Tracker, barrier Barrier, live client.Reader, writer client.Writer, recorder events.Recorder) *Controller {
	return &Controller{source: source, tracker: tracker, barrier: barrier, live: live, writer: writer, teller: teller{recorder: recorder, told: sets.New[types.UID]()}}
}

// Name implements operatorpkg's controller.Controller.
func (c *Controller) Name() string { return "scaledown.surge" }

// MayDelete reports whether a committed NodeClaim has no more successors to wait for.
func (c *Controller) MayDelete(claim types.UID) bool {
	return !c.source.Keys.Surge || c.tracker.SurgeCommitted(claim) != surge.Wait
}

// Reconcile makes one pass.
func (c *Controller) Reconcile(ctx context.Context) (reconciler.Result, error) {
	ctx = injection.WithControllerName(ctx, c.Name())
	decisions, err := c.tracker.Decide(ctx)
	if err != nil {
		return reconciler.Result{}, err
	}
	inv := decisions.Inventory
	attempts, followed := c.tracker.OpenAttempts(inv)
	if len(attempts) > 0 {
		err = c.barrier.Bar(ctx, lo.Filter(inv.Nodes, func(n *inventory.Node, _ int) bool { return n.Committed || n.Deleting }))
	}
	for _, a := range attempts {
		err = errors.Join(err, c.advance(ctx, inv, a))
	}
	released := lo.FlatMap(inv.Nodes, func(n *inventory.Node, _ int) []*inventory.Surge { return n.ReleasedSurges() })
	err = errors.Join(err, c.handBack(ctx, lo.Filter(released, func(s *inventory.Surge, _ int) bool {
		return surge.HandsBack(s, followed.Has(s.Node), inv.Now)
	})))
	c.teller.keepOnly(released)
	if len(attempts)+len(released) == 0 {
		return reconciler.Result{}, err
	}
	// A back-off for one pod that cannot be written would hold up the surges of all the others.
	if err != nil {
		log.FromContext(ctx).Error(err, "failed a step of a surge")
	}
	return reconciler.Result{RequeueAfter: period}, nil
}

// advance takes an attempt's next step.
func (c *Controller) advance(ctx context.Context, inv *inventory.Inventory, a removal.OpenAttempt) (err error) {
	plan := surge.Next(a.Attempt, a.Nodes, inv.Now)
	switch plan.Step {
	case surge.Wait:
		refusal, err := c.release(ctx, inv, plan.Release)
		// Each pod's refusal may differ a little, and the node's condition quotes it.
		c.tracker.ReportSurge(a, surge.Wait, lo.Ternary(refusal == "", "", lo.CoalesceOrEmpty(a.Refusal, refusal)), inv.Now)
		return lo.Ternary(refusal != "" && a.Refusal != "", nil, err)
	case surge.Proceed:
		if current, err := c.confirm(ctx, a.Nodes); err != nil || !current {
			return err
		}
	case surge.Undo:
		// Without its record the node is tried again sooner, which is better than to keep it tainted.
		err = c.recordFailures(ctx, a.Nodes, plan.Failures, inv.Now)
	}
	c.teller.ended(a.Nodes, plan)
	c.tracker.ReportSurge(a, plan.Step, "", inv.Now)
	return err
}

// Register implements operatorpkg's controller.Controller.
func (c *Controller) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).
		Named(c.Name()).
		Watches(&corev1.Pod{}, debounce.After(period, func(o client.Object) bool {
			pod, ok := o.(*corev1.Pod)
			return ok && marks.IsReleased(pod)
		})).
		WatchesRawSource(source.Func(func(ctx context.Context, q workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			go func() {
				for {
					select {
					case <-ctx.Done():
						return
					case <-c.tracker.SurgeAsked():
						q.Add(reconcile.Request{})
					}
				}
			}()
			return nil
		})).
		WithOptions(debounce.Options(period)).
		Complete(singleton.AsReconciler(c))
}
