// Package deletes makes every delete of a NodeClaim that the extension has chosen, and finishes the removals that are on
// record as having to be finished, whatever has become of the controller that began them.
package deletes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/operator/injection"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/debounce"
	"github.com/karpenter-scaledown/scaledown/internal/engine"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

const (
	parallelDeletes = 20
	retryDelay      = time.Second
)

// NodeClaim deletes one, and tells the engine before and after.
func NodeClaim(ctx context.Context, engine *engine.Engine, writer client.Writer, claim *v1.NodeClaim) error {
	engine.Report(removal.Deleting{Claim: claim.UID})
	err := writer.Delete(ctx, claim.DeepCopy(), client.Preconditions{UID: &claim.UID})
	if err == nil {
		engine.Report(removal.Deleted{Claim: claim.UID})
	} else if Refused(err) {
		engine.Report(removal.NotDeleted{Claim: claim.UID})
	}
	return err
}

// Refused reports whether a write is known not to have happened. After a timeout or a server's error it may have.
func Refused(err error) bool {
	var answer apierrors.APIStatus
	return errors.As(err, &answer) && answer.Status().Code >= http.StatusBadRequest && answer.Status().Code < http.StatusInternalServerError
}

// All deletes the nodes side by side, and returns an error, or nil, for each. One that has gone counts as deleted.
func All(ctx context.Context, engine *engine.Engine, writer client.Writer, nodes []*inventory.Node) []error {
	errs := slices.Repeat([]error{context.Canceled}, len(nodes))
	workqueue.ParallelizeUntil(ctx, parallelDeletes, len(nodes), func(i int) {
		if errs[i] = client.IgnoreNotFound(NodeClaim(ctx, engine, writer, nodes[i].Claim)); errs[i] != nil {
			errs[i] = fmt.Errorf("deleting nodeclaim %s, %w", nodes[i].Claim.Name, errs[i])
		}
	})
	return errs
}

// Finish deletes what is left of the removals that must be finished, as far as they wait for nothing.
func Finish(ctx context.Context, engine *engine.Engine, writer client.Writer) error {
	plan, err := engine.Plan(ctx)
	if err != nil {
		return err
	}
	return errors.Join(All(ctx, engine, writer, plan.ToFinish)...)
}

// Finisher calls Finish whenever a plan has work for it.
type Finisher struct {
	engine *engine.Engine
	writer client.Writer
}

// NewFinisher returns a Finisher.
func NewFinisher(engine *engine.Engine, writer client.Writer) *Finisher {
	return &Finisher{engine: engine, writer: writer}
}

// Name implements operatorpkg's controller.Controller.
func (f *Finisher) Name() string { return "scaledown.deletes" }

// Reconcile makes one pass.
func (f *Finisher) Reconcile(ctx context.Context) (reconciler.Result, error) {
	return reconciler.Result{}, Finish(injection.WithControllerName(ctx, f.Name()), f.engine, f.writer)
}

// Register implements operatorpkg's controller.Controller.
func (f *Finisher) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).
		Named(f.Name()).
		WatchesRawSource(f.engine.Wakes(removal.FinishRemovals, retryDelay)).
		WithOptions(debounce.Options(retryDelay)).
		Complete(singleton.AsReconciler(f))
}
