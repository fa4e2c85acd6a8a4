package loop

import (
	"context"
	"fmt"
	"slices"

	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	nodepoolutils "sigs.k8s.io/karpenter/pkg/utils/nodepool"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/core/view"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// work is what the cluster has for the methods to look at.
type work struct {
	drifted, dynamic bool
	// passesPDBs means that a key, or the way back from a bad turn, may let a drifted node start past a closed PodDisruptionBudget.
	passesPDBs bool
	idle       idle
}

func (l *Loop) findWork(ctx context.Context) (work, error) {
	pools := &v1.NodePoolList{}
	if err := l.source.Cache.List(ctx, pools, client.UnsafeDisableDeepCopy); err != nil {
		return work{}, fmt.Errorf("listing nodepools, %w", err)
	}
	found := work{dynamic: slices.ContainsFunc(pools.Items, func(pool v1.NodePool) bool { return !nodepoolutils.IsStatic(&pool) })}
	// Core's methods judge by its state, which can be behind the cache.
	for n := range l.parts.Cluster.Nodes() {
		found.drifted = found.drifted || n.NodeClaim != nil && inventory.IsTrue(n.NodeClaim, v1.ConditionTypeDrifted)
	}
	found.passesPDBs = found.drifted && slices.ContainsFunc(pools.Items, func(pool v1.NodePool) bool {
		asks := l.source.Keys.Pool(pool.Annotations).Rollout
		return asks.PassesPDBs || asks.Paced()
	})
	return found, nil
}

// split returns the methods that the work concerns, in order, and divided into stages.
func (w work) split(methods []coredisruption.Method, surge bool) [][]coredisruption.Method {
	runs := [][]coredisruption.Method{nil}
	for _, method := range lo.Filter(methods, func(m coredisruption.Method, _ int) bool { return w.concerns(m) }) {
		if last := runs[len(runs)-1]; len(last) > 0 && w.sightOf(last[0], surge) != w.sightOf(method, surge) {
			runs = append(runs, nil)
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], method)
	}
	return runs
}

func (w work) sightOf(method coredisruption.Method, surge bool) view.PDBSight {
	switch reason := method.Reason(); {
	case reason == v1.DisruptionReasonDrifted && w.passesPDBs:
		return view.PassingBusyPDBs
	case reason == core.Unhealthy && surge:
		return view.WithoutSurges
	default:
		return view.UsualPDBs
	}
}

func (w work) concerns(method coredisruption.Method) bool {
	switch method.Reason() {
	case v1.DisruptionReasonDrifted:
		return w.drifted
	case v1.DisruptionReasonEmpty:
		return w.dynamic && !w.idle.emptiness
	case v1.DisruptionReasonUnderutilized:
		return w.dynamic && !w.idle.consolidation
	default:
		return true
	}
}

// stages is one pass of core's loop. Core finds the candidates of all methods through one context, so the methods
// that have to see the PodDisruptionBudgets differently are a stage of their own.
type stages []stage

type stage struct {
	*coredisruption.Controller
	sight   view.PDBSight
	methods int
}

func (all stages) hasMethods() bool { return all[0].methods > 0 }

func (all stages) reconcile(ctx context.Context) (result reconciler.Result, err error) {
	for _, s := range all {
		result, err = s.Reconcile(view.Seeing(ctx, s.sight))
		if !foundNothing(result, err) {
			break
		}
	}
	return result, err
}

func foundNothing(result reconciler.Result, err error) bool {
	return err == nil && result.RequeueAfter >= core.PollingPeriod
}
