package loop

import (
	"time"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/state"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// restStep is how often a rest looks for its end.
const restStep = time.Second

// rest is core's wait of ten seconds after a pass that started nothing. Under --parallel-drift it ends early once a
// drifted node has gone, or that node's place in the budget would stay empty for the remainder. A command that fails
// does not end it, so failing launches are tried no more often.
type rest struct {
	until time.Time
	// drifted is countDrifted before that pass.
	drifted int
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
