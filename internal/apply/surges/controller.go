// Package surges gives pods their successors before a node is drained, and hands them back if that comes to nothing. It
// makes every write to those pods; removal.Next and decide/surge say which.
package surges

import (
	"context"
	"errors"
	"time"

	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator/injection"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/debounce"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/engine"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// period is the time between passes while a surge is under way. Otherwise there are none.
const period = time.Second

// wakeDelay is the time from a plan that has a surge to the pass that acts on it.
const wakeDelay = period / 2

// Barrier keeps new pods off nodes that are past recall.
type Barrier interface {
	Bar(context.Context, []*inventory.Node) error
}

// Controller looks at the whole cluster in each pass. It also runs without the flag, to undo what an earlier run has left.
type Controller struct {
	engine   *engine.Engine
	barrier  Barrier
	live     client.Reader
	writer   client.Writer
	notifier notifier
}

// NewController takes a reader that goes to the API server: no pod is given up on the word of a cache.
func NewController(engine *engine.Engine, barrier Barrier, live client.Reader, writer client.Writer, recorder events.Recorder) *Controller {
	return &Controller{engine: engine, barrier: barrier, live: live, writer: writer, notifier: notifier{recorder: recorder}}
}

// Name implements operatorpkg's controller.Controller.
func (c *Controller) Name() string { return "scaledown.surge" }

// Reconcile makes one pass.
func (c *Controller) Reconcile(ctx context.Context) (reconciler.Result, error) {
	ctx = injection.WithControllerName(ctx, c.Name())
	plan, err := c.engine.Plan(ctx)
	if err != nil {
		return reconciler.Result{}, err
	}
	inv := plan.Inventory
	// The units of one command share their attempt, so one of them speaks for all.
	attempts := lo.UniqBy(lo.Filter(plan.Removals, func(r removal.Removal, _ int) bool {
		return r.Surge != nil && r.Surge.Step == surge.Wait
	}), func(r removal.Removal) types.UID { return r.Surge.Claims[0] })
	if len(attempts) > 0 {
		err = c.barrier.Bar(ctx, lo.Filter(inv.Nodes, func(n *inventory.Node, _ int) bool { return n.Committed || n.Deleting }))
	}
	for _, r := range attempts {
		err = errors.Join(err, c.advance(ctx, plan.Decisions, r))
	}
	released := lo.FlatMap(inv.Nodes, func(n *inventory.Node, _ int) []*inventory.Surge { return n.ReleasedSurges() })
	err = errors.Join(err, c.handBack(ctx, lo.Filter(released, func(s *inventory.Surge, _ int) bool {
		r, _ := plan.Of(s.Node.Claim.UID)
		return surge.HandsBack(s, r.Surge != nil, inv.Now)
	})))
	c.notifier.endPass(released, inv.Now)
	if len(attempts)+len(released) == 0 {
		return reconciler.Result{}, err
	}
	// A back-off for one pod that cannot be written would hold up the surges of all the others.
	if err != nil {
		log.FromContext(ctx).Error(err, "failed a step of a surge")
	}
	return reconciler.Result{RequeueAfter: period}, nil
}

// advance takes the next action of a removal whose surge is under way.
func (c *Controller) advance(ctx context.Context, d *decide.Decisions, r removal.Removal) error {
	attempt, nodes := r.Surge.Attempt, r.Surge.Nodes(d)
	switch r.Action {
	case removal.GiveUp:
		c.notifier.givenUp(nodes, r.GivingUp[0].Summary())
		return nil
	case removal.EndSurge:
		return c.end(ctx, attempt, nodes, d.Inventory.Now)
	default:
		refusal, err := c.release(ctx, d.Inventory, surge.Next(attempt, nodes, d.Inventory.Now).Release)
		// Each pod's refusal may differ a little, and the node's condition quotes it. So the first one stands.
		if refusal != "" && attempt.Refusal != "" {
			return nil
		}
		c.engine.Report(removal.Surged{Attempt: attempt, Step: surge.Wait, Refusal: refusal})
		return err
	}
}

// end reports how an attempt has ended. No pod is given up for a successor that only the cache shows.
func (c *Controller) end(ctx context.Context, attempt surge.Attempt, nodes []*inventory.Node, now time.Time) (err error) {
	plan := surge.Next(attempt, nodes, now)
	report := removal.Surged{Attempt: attempt, Step: plan.Step}
	if plan.Step == surge.Undo {
		// Without its record the node is tried again sooner, which is better than to keep it tainted.
		report.Failure, err = plan.Failures[0].String(), c.recordFailures(ctx, nodes, plan.Failures, now)
	} else if current, err := c.confirm(ctx, nodes); err != nil || !current {
		return err
	}
	c.notifier.ended(nodes, plan)
	c.engine.Report(report)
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
		WatchesRawSource(c.engine.Wakes(removal.AdvanceSurges, wakeDelay)).
		WithOptions(debounce.Options(period)).
		Complete(singleton.AsReconciler(c))
}
