package status

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/karpenter/pkg/controllers/node/health"
	"sigs.k8s.io/karpenter/pkg/controllers/state"

	"github.com/karpenter-scaledown/scaledown/internal/blockers"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// endOfTime is later than any toleration.
var endOfTime = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

// CoreInsight reads core's memory in the same process.
func CoreInsight(cluster *state.Cluster, clk clock.Clock, verdicts func(types.UID) (consolidation, drift blockers.Verdict)) Insight {
	return func(inv *inventory.Inventory) blockers.Insight {
		nominated := sets.New[string]()
		for n := range cluster.Nodes() {
			if n.Nominated(clk) {
				nominated.Insert(n.ProviderID())
			}
		}
		insight := blockers.Insight{Nodes: make(map[types.UID]blockers.NodeInsight, len(inv.Nodes))}
		for _, n := range inv.Nodes {
			known := blockers.NodeInsight{Nominated: nominated.Has(n.Claim.Status.ProviderID), Buffered: cluster.HasBufferPods(n.Claim.Status.ProviderID)}
			known.Consolidation, known.Drift = verdicts(n.Claim.UID)
			if repair := cluster.RepairPolicyMatcher(); repair != nil && n.Node != nil {
				if matches := repair.Match(n.Node); health.Resolve(matches, inv.Now, time.Time{}).Action == "" {
					eventually := health.Resolve(matches, endOfTime, time.Time{})
					known.Unhealthy, known.RepairAt = eventually.Condition, eventually.SelectedEligibleAt
				}
			}
			insight.Nodes[n.Claim.UID] = known
		}
		return insight
	}
}
