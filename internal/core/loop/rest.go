package loop

import (
	"context"
	"time"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/state"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/engine"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// restStep is how often a rest looks for its end.
const restStep = time.Second

// rest is core's wait of ten seconds after a pass that started nothing. It ends early once a turn has recovered. Under
// --parallel-drift it also does once a drifted node has gone, whose place in the budget would stay empty for the remainder.
// A command that fails does not end it, so failing launches are tried no more often.
type rest struct {
	until time.Time
	// drifted is countDrifted before that pass, or 0 without that flag.
	drifted int
	// recovering is countRecovering after it.
	recovering int
}

func (r rest) lasts(now time.Time, drifted int) bool {
	return now.Before(r.until) && drifted >= r.drifted
}

// countDrifted leaves out the nodes whose instance is terminating, as core's budgets do.
func countDrifted(cluster *state.Cluster) (count int) {
	for n := range cluster.Nodes() {
		if n.NodeClaim != nil && inventory.IsTrue(n.NodeClaim, v1.ConditionTypeDrifted) && !inventory.IsTrue(n.NodeClaim, v1.ConditionTypeInstanceTerminating) {
			count++
		}
	}
	return count
}

// countRecovering counts the rollouts that have only just begun to wait for their recovery. Any other is in no hurry.
func countRecovering(ctx context.Context, e *engine.Engine) int {
	plan, err := e.Recent(ctx, restStep/2)
	if err != nil {
		return 0
	}
	return lo.CountBy(lo.Values(plan.Inventory.Pools), func(pool *inventory.Pool) bool {
		r := plan.RecoveryOf(pool)
		return r != nil && plan.Inventory.Now.Sub(r.Since) < decide.RecoveryPatience
	})
}
