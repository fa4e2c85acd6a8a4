package decide

import (
	"slices"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Try is a node in its place in a lineup, and the first method that would try it.
type Try struct {
	order.Pick
	Method Method
}

// Lineup returns a dynamic pool's active nodes in the order in which they would be tried if nothing kept any.
func (d *Decisions) Lineup(pool *inventory.Pool, weights order.Weights) []Try {
	byMethod := lo.GroupBy(pool.Active, func(n *inventory.Node) Method {
		methods := lo.Map(d.cycle.routesOf[n], func(r *route, _ int) Method { return r.method })
		return lo.Ternary(pool.Consolidates(), slices.Min(methods), methods[0])
	})
	var lineup []Try
	for _, method := range []Method{ByEmptiness, ByDrift, ByConsolidation} {
		picks := order.Sort(byMethod[method], Chance{Method: method, Weights: weights}.Order())
		// Join leaves out the nodes whose group is incomplete or unknown. They come last.
		for _, pick := range lo.UniqBy(slices.Concat(slices.Concat(pack.Join(picks)...), picks), func(pick order.Pick) *inventory.Node { return pick.Node }) {
			lineup = append(lineup, Try{Pick: pick, Method: method})
		}
	}
	return lineup
}
