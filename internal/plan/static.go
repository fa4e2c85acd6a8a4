// Package plan decides what should happen to a pool's nodes. It is pure; controllers carry its plans out.
package plan

import (
	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/order"
)

// Static is how a static pool gets down to its replicas.
type Static struct {
	// Remove and Keep divide the pool's active nodes, each in the order of removal.
	Remove []order.Pick
	Keep   []order.Pick
}

// ForStatic chooses the nodes that a static pool gives up.
func ForStatic(pool *inventory.Pool) Static {
	picks := order.Sort(pool.Active, order.ByDisruptionCost)
	return Static{Remove: picks[:pool.Surplus()], Keep: picks[pool.Surplus():]}
}

// Due returns the nodes to remove that wait for nothing.
func (s Static) Due() []order.Pick {
	return lo.Reject(s.Remove, func(pick order.Pick, _ int) bool { return pick.Waiting() })
}

// Waiting returns the nodes to remove that must be closed first.
func (s Static) Waiting() []order.Pick {
	return lo.Filter(s.Remove, func(pick order.Pick, _ int) bool { return pick.Waiting() })
}

// Why says why one of the nodes to remove was chosen.
func (s Static) Why(pick order.Pick) string {
	if len(s.Keep) == 0 {
		return order.ByDisruptionCost.Explain(pick, nil)
	}
	return order.ByDisruptionCost.Explain(pick, &s.Keep[0])
}
