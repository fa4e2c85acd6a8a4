// Package ranks keeps the deletion costs of --rank-all-nodes on pods, and takes them away once the flag has gone.
package ranks

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/karpenter/pkg/operator/injection"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/debounce"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/refusal"
	"github.com/karpenter-scaledown/scaledown/internal/decide/ranking"
	"github.com/karpenter-scaledown/scaledown/internal/engine"
	"github.com/karpenter-scaledown/scaledown/internal/locked"
)

const (
	// A pass ends with the unit that brings it to writesPerPass, which is about the rate of core's own controller.
	period, writesPerPass = 15 * time.Second, 400
	parallelWrites        = 8
	// costDelay is the time from a user's cost to the pass that takes its ReplicaSet's ranks away. A scale-down often follows.
	costDelay = 100 * time.Millisecond
	// spreadDelay is the same for a new pod in a spread. Until it is Ready, it is deleted first whatever its rank.
	spreadDelay = 500 * time.Millisecond
)

// Controller looks at the whole cluster in each pass.
type Controller struct {
	engine   *engine.Engine
	writer   client.Writer
	refusals *refusal.Pauses
	ranking  bool
}

// NewController returns a Controller that ranks the pods of the engine's inventory, or else only takes ranks away.
func NewController(engine *engine.Engine, clk clock.Clock, writer client.Writer, ranking bool) *Controller {
	return &Controller{ranking: ranking, engine: engine, writer: writer, refusals: refusal.NewPauses(clk, refusal.Write{
		Consequence: "not ranking the pods that may not be written", Remedy: "grant patch on pods",
	})}
}

// Name is core's name for this job, so that dashboards and log filters keep working. Without the flag,
// core's own may be running.
func (c *Controller) Name() string {
	return lo.Ternary(c.ranking, "pod.deletioncost", "scaledown.ranks")
}

// Reconcile makes one pass.
func (c *Controller) Reconcile(ctx context.Context) (reconciler.Result, error) {
	ctx = injection.WithControllerName(ctx, c.Name())
	plan, err := c.engine.Plan(ctx)
	if err != nil {
		return reconciler.Result{}, err
	}
	var writes []func() error
	changes := lo.Ternary(c.ranking, ranking.Changes, ranking.Leftovers)(plan.Inventory)
	for _, change := range changes {
		if len(writes) >= writesPerPass {
			break
		}
		for pod, rank := range change {
			// Pods that cannot be written must not use up every pass.
			if !c.refusals.Paused(pod) {
				writes = append(writes, func() error { return c.write(ctx, pod, rank) })
			}
		}
	}
	errs := make([]error, len(writes))
	workqueue.ParallelizeUntil(ctx, parallelWrites, len(writes), func(i int) { errs[i] = writes[i]() })
	if err := errors.Join(errs...); err != nil {
		return reconciler.Result{}, err
	}
	if !c.ranking && len(changes) == 0 {
		return reconciler.Result{}, nil
	}
	return reconciler.Result{RequeueAfter: period}, nil
}

// write patches one pod's rank under an optimistic lock, so that a cost which the user has just set stays.
func (c *Controller) write(ctx context.Context, cached *corev1.Pod, rank *int32) error {
	pod := cached.DeepCopy()
	if rank == nil {
		marks.ClearRank(pod)
	} else {
		marks.SetRank(pod, *rank)
	}
	err := client.IgnoreNotFound(c.writer.Patch(ctx, pod, locked.Patch(cached)))
	if err == nil || apierrors.IsConflict(err) || c.refusals.Refused(ctx, cached, err) {
		return nil
	}
	return fmt.Errorf("ranking pod %s, %w", client.ObjectKeyFromObject(pod), err)
}

// Register implements operatorpkg's controller.Controller.
func (c *Controller) Register(_ context.Context, m manager.Manager) error {
	b := controllerruntime.NewControllerManagedBy(m).Named(c.Name()).WithOptions(debounce.Options(period))
	if !c.ranking {
		return b.Watches(&corev1.Pod{}, debounce.After(period, func(o client.Object) bool {
			pod, ok := o.(*corev1.Pod)
			return ok && marks.HasRankMark(pod)
		})).Complete(singleton.AsReconciler(c))
	}
	return b.WatchesRawSource(singleton.Source()).Watches(&corev1.Pod{}, handler.Funcs{UpdateFunc: onPodUpdate}).Complete(singleton.AsReconciler(c))
}

// onPodUpdate brings the pass forward where ranks that are out of date would have a scale-down do harm.
func onPodUpdate(_ context.Context, update event.UpdateEvent, q workqueue.TypedRateLimitingInterface[reconcile.Request]) {
	before, _ := update.ObjectOld.(*corev1.Pod)
	after, _ := update.ObjectNew.(*corev1.Pod)
	switch {
	case marks.HasUsersCost(after) && !marks.HasUsersCost(before):
		q.AddAfter(reconcile.Request{}, costDelay)
	case before.Spec.NodeName != after.Spec.NodeName && (keys.Reader{}).Pod(after).OfReplicaSet && len(after.Spec.TopologySpreadConstraints) == 1:
		q.AddAfter(reconcile.Request{}, spreadDelay)
	}
}
