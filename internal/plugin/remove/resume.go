package remove

import (
	"slices"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/fence"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/plan"
)

// resumption returns the request of the fence that is for exactly these nodes, or nil.
func resumption(s *cluster.Snapshot, names []string) *request {
	for _, pool := range s.Pools() {
		f, _ := marks.FenceOf(pool)
		if f == nil || !pool.Static() || !namesExactly(names, f) {
			continue
		}
		r := newRequest(s, pool, fence.Named(pool, f))
		r.fence, r.resumed = f, true
		r.outcome.Replicas = plan.Change[int64]{Before: f.Replicas, After: f.Target()}
		r.outcome.Remove = lo.Map(r.fresh, func(n *inventory.Node, _ int) plan.Removal { return plan.RemovalOf(n, "named in the fence", false) })
		return r
	}
	return nil
}

func namesExactly(names []string, f *marks.Fence) bool {
	named := lo.Uniq(lo.Map(names, func(name string, _ int) int {
		t := cluster.TargetOf(name)
		return slices.IndexFunc(f.Nodes, func(n marks.FencedNode) bool {
			return t.Names(n.Node, n.NodeClaim)
		})
	}))
	return len(named) == len(f.Nodes) && !slices.Contains(named, -1)
}
