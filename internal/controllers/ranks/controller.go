// Package ranks keeps the deletion costs of --rank-all-nodes on pods, in place of core's controller of the same name.
package ranks

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/karpenter/pkg/operator/injection"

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
)

// Controller looks at the whole cluster in each pass.
type Controller struct {
	engine   *engine.Engine
	writer   client.Writer
	refusals *refusal.Pauses
}

// NewController returns a Controller that ranks the pods of the engine's inventory.
func NewController(engine *engine.Engine, clk clock.Clock, writer client.Writer) *Controller {
	return &Controller{engine: engine, writer: writer, refusals: refusal.NewPauses(clk, refusal.Write{
		Consequence: "not ranking the pods that may not be written", Remedy: "grant patch on pods",
	})}
}

// Name is core's name for this job, so that dashboards and log filters keep working.
func (c *Controller) Name() string { return "pod.deletioncost" }

// Reconcile makes one pass.
func (c *Controller) Reconcile(ctx context.Context) (reconciler.Result, error) {
	ctx = injection.WithControllerName(ctx, c.Name())
	plan, err := c.engine.Recent(ctx, time.Second)
	if err != nil {
		return reconciler.Result{}, err
	}
	var writes []func() error
	for _, change := range ranking.Changes(plan.Inventory) {
		if len(writes) >= writesPerPass {
			break
		}
		for _, pod := range change.Pods {
			// Pods that cannot be written must not use up every pass.
			if !c.refusals.Paused(pod) {
				writes = append(writes, func() error { return c.write(ctx, pod, change.Rank) })
			}
		}
	}
	errs := make([]error, len(writes))
	workqueue.ParallelizeUntil(ctx, parallelWrites, len(writes), func(i int) { errs[i] = writes[i]() })
	if err := errors.Join(errs...); err != nil {
		return reconciler.Result{}, err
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
	return controllerruntime.NewControllerManagedBy(m).
		Named(c.Name()).
		WatchesRawSource(singleton.Source()).
		WithOptions(debounce.Options(period)).
		Complete(singleton.AsReconciler(c))
}
