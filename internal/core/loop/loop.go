// Package loop runs the passes of core's disruption loop.
package loop

import (
	"context"
	"time"

	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/state/cost"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/debounce"
	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/core/methods"
	"github.com/karpenter-scaledown/scaledown/internal/core/view"
	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
)

// fullPassPeriod is how often even the methods without work run, for the events that core publishes on the way.
const fullPassPeriod = 3 * time.Minute

const firstRetry = 100 * time.Millisecond

// Loop runs core's disruption loop without the methods that can find nothing new. Core would copy every node and pod
// for each of them, every ten seconds.
type Loop struct {
	parts   methods.Parts
	methods *methods.Set
	source  fetch.Source
	// woken reports whether something has changed since the last call that core does not notice by itself.
	woken func() bool
	// build makes core's controllers for the methods that the work concerns, and built keeps them.
	build func(work) stages
	built map[work]stages

	last       work
	lastFullAt time.Time
	// settled is the inputs of the last pass, if that looked at all that was due and found nothing to do.
	settled *inputs
	rest    rest
	// mustGo is for view.MustGo.
	mustGo sets.Set[string]
}

// New wraps core's methods, and fails if one is unknown.
func New(ctx context.Context, p methods.Parts, source fetch.Source, clusterCost *cost.ClusterCost, woken func() bool) (*Loop, error) {
	shared := methods.NewSet(p)
	wrapped, err := shared.Wrap(ctx, p.Methods(ctx))
	if err != nil {
		return nil, err
	}
	build := func(w work) stages {
		return lo.Map(w.split(wrapped, source.Keys.Surge), func(run []coredisruption.Method, _ int) stage {
			sight := view.UsualPDBs
			if len(run) > 0 {
				sight = w.sightOf(run[0], source.Keys.Surge)
			}
			return stage{Controller: p.Controller(ctx, clusterCost, run...), sight: sight, methods: len(run)}
		})
	}
	return &Loop{parts: p, methods: shared, source: source, woken: woken, build: build, built: map[work]stages{}}, nil
}

// Name is core's name for this job, so that dashboards and log filters keep working.
func (l *Loop) Name() string { return core.DisruptionName }

// Reconcile makes one pass of core's loop, unless it is resting.
func (l *Loop) Reconcile(ctx context.Context) (reconciler.Result, error) {
	// Counted before the pass, so that a node that goes during it ends the rest.
	drifted, clock := countDrifted(l.parts.Cluster), l.parts.Clock
	if l.rest.lasts(clock.Now(), drifted) && (l.rest.recovering == 0 || countRecovering(ctx, l.parts.Engine) >= l.rest.recovering) {
		return reconciler.Result{RequeueAfter: restStep}, nil
	}
	l.rest = rest{}
	result, err := l.runPass(ctx)
	if foundNothing(result, err) && drifted > 0 {
		next := rest{until: clock.Now().Add(result.RequeueAfter), recovering: countRecovering(ctx, l.parts.Engine)}
		if l.parts.ParallelDrift {
			next.drifted = drifted
		}
		if next.drifted+next.recovering > 0 {
			l.rest, result.RequeueAfter = next, restStep
		}
	}
	return result, err
}

func (l *Loop) runPass(ctx context.Context) (_ reconciler.Result, err error) {
	defer func() { l.methods.EndPass(err) }()
	// Between two passes, since a pass that finds nothing swallows a change that was made while it ran.
	if l.woken() {
		l.parts.Cluster.MarkUnconsolidated()
	}
	if err := l.clearAbandonedRepairs(ctx); err != nil {
		return reconciler.Result{}, err
	}
	due, current, err := l.findDue(ctx)
	if err != nil {
		return reconciler.Result{}, err
	}
	if l.built[due] == nil {
		l.built[due] = l.build(due)
	}
	result, began := reconciler.Result{RequeueAfter: core.PollingPeriod}, l.parts.Clock.Now()
	untidy := needsTidying(l.parts.Cluster)
	if untidy {
		// Core is about to free the nodes of failed commands, which these decisions still take to be leaving.
		l.methods.BeginWith(nil)
	}
	if l.built[due].hasMethods() || untidy {
		result, err = l.built[due].reconcile(view.MustGo(ctx, l.mustGo))
	}
	// A longer pass has had a command that failed its validation, or may have run out of time.
	l.settled = lo.Ternary(foundNothing(result, err) && l.parts.Clock.Since(began) < core.ValidationDelay, current, nil)
	return result, err
}

// findDue returns the work of this pass, and the inputs if there is a dynamic pool.
func (l *Loop) findDue(ctx context.Context) (due work, current *inputs, err error) {
	if due, err = l.findWork(ctx); err != nil {
		return due, nil, err
	}
	now := l.parts.Clock.Now()
	lacksTypes := false
	if due.dynamic {
		plan, err := l.parts.Engine.Plan(ctx)
		if err != nil {
			return due, nil, err
		}
		decisions := plan.Decisions
		l.mustGo = plan.SurgingPastRecall()
		l.methods.BeginWith(decisions)
		current, lacksTypes = new(inputsOf(decisions, l.parts.Cluster)), decisions.LacksInstanceTypes()
	}
	// A method that has just run out of work still has to set its gauges to zero.
	if due != l.last || now.Sub(l.lastFullAt) >= fullPassPeriod {
		if l.parts.Cluster.Synced(ctx) {
			l.last, l.lastFullAt = due, now
		}
		return work{drifted: true, dynamic: true, passesPDBs: due.passesPDBs}, current, nil
	}
	// Core tells of a pool without instance types only while it builds candidates.
	if current != nil && !lacksTypes {
		due.idle = current.idleSince(l.settled)
	}
	return due, current, nil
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
