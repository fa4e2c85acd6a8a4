package disruption

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	"github.com/samber/lo"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/state/cost"
	nodepoolutils "sigs.k8s.io/karpenter/pkg/utils/nodepool"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/debounce"
	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// fullPassPeriod is how often even the methods without work run, for the events that core publishes on the way.
const fullPassPeriod = 3 * time.Minute

const firstRetry = 100 * time.Millisecond

// Loop runs core's disruption loop without the methods that can have no candidate. Core would copy every node and pod
// for each of them, every ten seconds.
type Loop struct {
	parts    Parts
	executor *executor
	// build makes core's controller for the methods that the work concerns.
	build func(work) *coredisruption.Controller

	// full has every method, and reduced those for the last work.
	full, reduced *coredisruption.Controller
	last          work
	lastFullAt    time.Time
}

// work is what the cluster has for the methods to look at.
type work struct{ drifted, dynamic bool }

// NewLoop wraps core's methods, and fails if one is unknown.
func NewLoop(ctx context.Context, p Parts, clusterCost *cost.ClusterCost, methods []coredisruption.Method) (*Loop, error) {
	shared := &executor{Parts: p}
	methods, err := shared.wrap(methods)
	if err != nil {
		return nil, err
	}
	build := func(w work) *coredisruption.Controller {
		return coredisruption.NewController(ctx, p.Source.Clock, p.View, p.Provisioner, p.CloudProvider, p.Recorder, p.Cluster, p.Queue, clusterCost,
			coredisruption.WithMethods(lo.Filter(methods, func(m coredisruption.Method, _ int) bool { return w.concerns(m) })...))
	}
	return &Loop{parts: p, executor: shared, build: build, full: build(work{drifted: true, dynamic: true}), reduced: build(work{})}, nil
}

// Name is core's name for this job, so that dashboards and log filters keep working.
func (l *Loop) Name() string { return core.DisruptionName }

// Reconcile makes one pass of core's loop.
func (l *Loop) Reconcile(ctx context.Context) (_ reconciler.Result, err error) {
	defer func() { l.executor.handOver(err) }()
	// Between two passes, since a pass that finds nothing swallows a change that was made while it ran.
	if l.parts.Woken() {
		l.parts.Cluster.MarkUnconsolidated()
	}
	if err := l.clearAbandonedRepairs(ctx); err != nil {
		return reconciler.Result{}, err
	}
	found, err := l.findWork(ctx)
	if err != nil {
		return reconciler.Result{}, err
	}
	now := l.parts.Source.Clock.Now()
	if found == l.last && now.Sub(l.lastFullAt) < fullPassPeriod {
		return l.reduced.Reconcile(ctx)
	}
	// A method that has just run out of work still has to set its gauges to zero.
	if l.parts.Cluster.Synced(ctx) {
		if found != l.last {
			l.last, l.reduced = found, l.build(found)
		}
		l.lastFullAt = now
	}
	return l.full.Reconcile(ctx)
}

func (l *Loop) findWork(ctx context.Context) (work, error) {
	pools := &v1.NodePoolList{}
	if err := l.parts.Source.Cache.List(ctx, pools, client.UnsafeDisableDeepCopy); err != nil {
		return work{}, fmt.Errorf("listing nodepools, %w", err)
	}
	found := work{dynamic: slices.ContainsFunc(pools.Items, func(pool v1.NodePool) bool { return !nodepoolutils.IsStatic(&pool) })}
	// Core's methods judge by its state, which can be behind the cache.
	for n := range l.parts.Cluster.Nodes() {
		found.drifted = found.drifted || n.NodeClaim != nil && inventory.IsTrue(n.NodeClaim, v1.ConditionTypeDrifted)
	}
	return found, nil
}

func (w work) concerns(method coredisruption.Method) bool {
	switch method.Reason() {
	case v1.DisruptionReasonDrifted:
		return w.drifted
	case v1.DisruptionReasonEmpty, v1.DisruptionReasonUnderutilized:
		return w.dynamic
	default:
		return true
	}
}

// Register implements operatorpkg's controller.Controller.
func (l *Loop) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).
		Named(l.Name()).
		WatchesRawSource(singleton.Source()).
		// The default would leave up to 16 minutes between the tries of a failing pass, with Eligible nodes waiting.
		WithOptions(debounce.Options(firstRetry)).
		Complete(singleton.AsReconciler(l))
}
