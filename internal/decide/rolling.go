package decide

import (
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide/steering"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// SteeredForDrift returns the nodes that --steer-from-drifted-nodes taints: the drifted ones of each pool whose rollout can
// run. Core moves no pod onto such a node, so in a rollout that stands still the taint would only stop consolidation.
func (d *Decisions) SteeredForDrift() sets.Set[*inventory.Node] {
	steered, obstaclesOf := sets.New[*inventory.Node](), d.cycle.obstacles()
	for _, pool := range d.Inventory.Pools {
		marked := lo.Filter(pool.Nodes, func(n *inventory.Node, _ int) bool { return inventory.IsTrue(n.Claim, v1.ConditionTypeDrifted) })
		if slices.ContainsFunc(marked, func(n *inventory.Node) bool { return d.canBeReplaced(n, obstaclesOf) }) {
			steered.Insert(marked...)
		}
	}
	return steered
}

// canBeReplaced reports whether the node's replacement is under way, or waits only for what passes in any rollout.
func (d *Decisions) canBeReplaced(n *inventory.Node, obstaclesOf func(*inventory.Node) []Blocker) bool {
	c, r := d.cycle, d.cycle.routesOf[n][0]
	if c.beingReplaced(n) {
		return len(obstaclesOf(n)) == 0
	}
	if !r.method.is(byAnyDrift) || n.Pause != nil || !n.Pool.RolloutOpens.IsZero() || c.budgetRoom(r).Soon < max(1, c.charge(r)) {
		return false
	}
	if n.Waiting() {
		return d.Taints[n] == steering.Drifted
	}
	return lo.EveryBy(obstaclesOf(n), func(b Blocker) bool {
		if b.Reason == apis.ReasonAwaitingRecovery {
			return c.inv.Now.Sub(d.RecoveryOf(n.Pool).Since) < StuckAfter
		}
		return b.Reason == apis.ReasonRateLimitReached || b.Reason == apis.ReasonBudgetExhausted || b.Reason == apis.ReasonParallelismLimitReached
	})
}
