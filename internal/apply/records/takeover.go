package records

import (
	"context"
	"fmt"
	"time"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/engine"
	"github.com/karpenter-scaledown/scaledown/internal/locked"
)

// takeoverPeriod is the time between looks at a pool whose annotations are not all stored elsewhere yet.
const takeoverPeriod = 2 * time.Second

// Takeover erases what earlier releases wrote on a NodePool, once that is stored elsewhere. Until then the inventory
// reads it. It looks at each pool when it first sees it, and never again afterwards.
type Takeover struct {
	engine *engine.Engine
	writer client.Writer
}

// NewTakeover returns a Takeover.
func NewTakeover(engine *engine.Engine, writer client.Writer) *Takeover {
	return &Takeover{engine: engine, writer: writer}
}

// Name implements operatorpkg's controller.Controller.
func (t *Takeover) Name() string { return "scaledown.takeover" }

// Reconcile takes one pool over.
func (t *Takeover) Reconcile(ctx context.Context, nodePool *v1.NodePool) (reconcile.Result, error) {
	if len(lo.PickByKeys(nodePool.Annotations, marks.OnNodePools)) == 0 {
		return reconcile.Result{}, nil
	}
	plan, err := t.engine.Plan(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	pool := plan.Inventory.Pools[nodePool.Name]
	if pool == nil {
		return reconcile.Result{}, nil // It is another provider's.
	}
	if !plan.TakenOver(pool) {
		return reconcile.Result{RequeueAfter: takeoverPeriod}, nil
	}
	erased := pool.DeepCopy()
	erased.Annotations = lo.OmitByKeys(erased.Annotations, marks.OnNodePools)
	if err := t.writer.Patch(ctx, erased, locked.Patch(pool.NodePool)); apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: takeoverPeriod}, nil
	} else if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, fmt.Errorf("erasing the annotations of an earlier release, %w", err)
	}
	return reconcile.Result{}, nil
}

// Register implements operatorpkg's controller.Controller.
func (t *Takeover) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).
		Named(t.Name()).
		For(&v1.NodePool{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: func(event.UpdateEvent) bool { return false }})).
		Complete(reconcile.AsReconciler(m.GetClient(), t))
}
