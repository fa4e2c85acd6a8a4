package companion

import (
	"context"
	"slices"
	"time"

	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/source"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/debounce"
	"github.com/karpenter-scaledown/scaledown/internal/engine"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
)

const (
	// floorsDelay is well within the 15 seconds that core waits before it validates a consolidation.
	floorsDelay = time.Second
	// floorsPeriod catches what no event on a pool or a node announces, such as a budget's schedule.
	floorsPeriod = 30 * time.Second
)

// floors tells the holder which nodes the floors need. Choosing them takes a look at the whole cluster, which the holds
// for jobs cannot wait for.
type floors struct {
	source fetch.Source
	engine *engine.Engine
	holds  *holder
	woken  chan event.GenericEvent
}

// wake asks for a pass, and never waits.
func (f *floors) wake() {
	select {
	case f.woken <- event.GenericEvent{Object: &v1.NodePool{}}:
	default:
	}
}

func (f *floors) Reconcile(ctx context.Context) (reconciler.Result, error) {
	pools := &v1.NodePoolList{}
	if err := f.source.Cache.List(ctx, pools, client.UnsafeDisableDeepCopy); err != nil {
		return reconciler.Result{}, err
	}
	if !slices.ContainsFunc(pools.Items, func(pool v1.NodePool) bool { return f.source.Keys.Pool(pool.Annotations).HasFloors() }) {
		f.holds.setKeepers(ctx, sets.New[string]())
		return reconciler.Result{}, nil
	}
	decisions, err := f.engine.Decide(ctx)
	if err != nil {
		return reconciler.Result{}, err
	}
	// While it stands down, the companion knows no keepers. That must not read as "none" once it takes over again.
	if len(decisions.Inventory.Pools) == 0 {
		f.holds.setKeepers(ctx, nil)
	} else {
		f.holds.setKeepers(ctx, sets.New(lo.Map(decisions.Keepers(), func(n *inventory.Node, _ int) string { return n.Node.Name })...))
	}
	return reconciler.Result{RequeueAfter: floorsPeriod}, nil
}

func (f *floors) Register(_ context.Context, m manager.Manager) error {
	onChange := debounce.Always(floorsDelay)
	return controllerruntime.NewControllerManagedBy(m).
		Named("companion.floors").
		WatchesRawSource(singleton.Source()).
		WatchesRawSource(source.Channel(f.woken, &handler.EnqueueRequestForObject{})).
		Watches(&v1.NodePool{}, onChange).
		Watches(&v1.NodeClaim{}, onChange).
		Watches(&corev1.Node{}, onChange).
		WithOptions(debounce.Options(floorsDelay)).
		Complete(singleton.AsReconciler(f))
}
