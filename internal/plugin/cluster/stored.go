package cluster

import (
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// observedIn takes the extension's word that consolidation could remove a node. The companion has no simulation behind its word.
func observedIn(inv *inventory.Inventory) decide.Observed {
	observed := decide.Observed{Nodes: map[types.UID]decide.ObservedNode{}}
	if inv.Keys.Stock {
		return observed
	}
	for _, n := range inv.Nodes {
		if lo.FromPtr(inventory.Condition(n.Claim, apis.ConditionTypeDisruptionBlocked)).Reason == string(apis.ReasonEligible) {
			observed.Nodes[n.Claim.UID] = decide.ObservedNode{Consolidation: decide.Verdict{Finding: decide.CanGo}}
		}
	}
	return observed
}

// WithStored adds the blockers that only the running controller can know. Its conditions may be some seconds old, so
// they never overrule what the objects show.
func WithStored(report explain.Report) explain.Report {
	n, own := report.Node, report.BlockerReasons()
	// What was written before the node was deleted is about another question.
	stale := n.Deleting && report.Since(apis.ReasonDrainStuck).IsZero()
	return report.With(lo.Filter(explain.StoredBlockers(n.Claim), func(b decide.Blocker, _ int) bool {
		// A limit can be both used up and held for a group. Any other reason that the objects show needs no second telling.
		twice := slices.Contains(own, b.Reason) && b.Reason != apis.ReasonBudgetExhausted && b.Reason != apis.ReasonParallelismLimitReached
		return !stale && !twice
	})...)
}
