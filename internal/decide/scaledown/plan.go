// Package scaledown chooses the nodes that a static pool gives up. It is pure.
package scaledown

import (
	"maps"
	"math/big"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Plan is how a static pool gets down to its replicas, or as near as whole groups allow.
type Plan struct {
	// Remove and Keep divide the pool's active nodes, each in the order of removal.
	Remove []pack.Unit
	Keep   []order.Pick
	// Stranded are the pods that lose the last node of the pool that can use their volumes.
	Stranded []inventory.Pin
}

// For chooses the nodes that a static pool gives up. Of the cap it heeds only the size: other removals delay the
// plan, but do not change it.
func For(pool *inventory.Pool) Plan { return forSurplus(pool, pool.Surplus()) }

// forSurplus chooses again for as long as that may save a pod's last node. Which node that is depends on the choice: of
// two in the zone of a volume, neither is the last until the other goes.
func forSurplus(pool *inventory.Pool, surplus int) Plan {
	lastFor := map[*inventory.Node]*corev1.Pod{}
	for {
		plan := choose(pool, surplus, order.ByDisruptionCost.SettingBack(lastFor))
		plan.Stranded = stranded(pool.Pins, plan.Remove)
		more := plan.lastHosts()
		if len(more) == 0 {
			return plan
		}
		maps.Copy(lastFor, more)
	}
}

func choose(pool *inventory.Pool, total int, method order.Method) Plan {
	picks := order.Sort(pool.Active, method)
	units := slices.DeleteFunc(pack.Join(picks), func(u pack.Unit) bool { return pool.ExceedsCap(len(u)) })
	take := func(units []pack.Unit, nodes int) []pack.Unit { return takeSparingProtected(pool, units, nodes) }
	// The share of the surplus that is meant for the nodes that are singled out goes to no other, even if they cannot go.
	requested, unnamed := lo.FilterReject(units, func(u pack.Unit, _ int) bool {
		return u.All(func(n *inventory.Node) bool { return n.Named })
	})
	marked, others := lo.FilterReject(unnamed, func(u pack.Unit, _ int) bool { return u.Any((*inventory.Node).SingledOut) })
	marked = take(pack.Without(marked, pack.Where(marked, (*inventory.Node).MarkUnusable)), total-pool.NamedForRemoval)
	surplus := max(0, total-lo.CountBy(pool.Active, (*inventory.Node).SingledOut))
	// An undone surge has promised its pods no gap. Any node but its replacement might be drained past the same failure.
	// Under brakes, the old node would go past its turn, its window or the rate.
	leftovers := take(pack.Where(others, func(n *inventory.Node) bool {
		return n.Leftover && !n.Protected() && !n.Waiting() && order.TierOf(n) != order.CannotDrain
	}), surplus)
	others, surplus = pack.Without(others, leftovers), surplus-pack.Size(leftovers...)
	chosen := take(others, surplus)
	// Among equals the pick prefers groups, so a healthy one would go in the place of an abandoned exchange's leftovers.
	if abandoned := take(pack.Where(others, func(n *inventory.Node) bool { return n.Abandoned }), surplus); len(abandoned) > 0 {
		undoing := slices.Concat(abandoned, take(pack.Without(others, abandoned), surplus-len(abandoned)))
		if maps.Equal(sizeByClass(undoing), sizeByClass(chosen)) {
			chosen = undoing
		}
	}
	remove := slices.Concat(take(requested, total), marked, leftovers, chosen)
	going := lo.Keyify(pack.Nodes(remove...))
	return Plan{Remove: remove, Keep: lo.Reject(picks, func(pick order.Pick, _ int) bool { return lo.HasKey(going, pick.Node) })}
}

// takeSparingProtected picks up to so many nodes in order. That can leave a rest which no unprotected group fits, so it
// sets priorities and tiers aside where as many nodes can then go with fewer protected ones.
func takeSparingProtected(pool *inventory.Pool, units []pack.Unit, nodes int) []pack.Unit {
	limits := pack.Limits{Cap: pack.Unlimited, Spares: map[*inventory.Pool]pack.Spare{pool: {Nodes: nodes}}}
	protected := func(units []pack.Unit) int { return pack.Size(pack.Where(units, (*inventory.Node).Protected)...) }
	inOrder := pack.Pick(units, limits)
	if protected(inOrder) == 0 || !pool.Keys.Grouped() {
		return inOrder
	}
	levelled := lo.Map(units, func(u pack.Unit, _ int) pack.Unit {
		u = slices.Clone(u)
		u[len(u)-1].Rank.Class = order.Class{Protected: u.Last().Rank.Protected}
		return u
	})
	sparing := pack.Without(units, pack.Without(units, pack.Pick(levelled, limits)))
	if pack.Size(sparing...) >= pack.Size(inOrder...) && protected(sparing) < protected(inOrder) {
		return sparing
	}
	return inOrder
}

// sizeByClass is the same for two picks that the first three rules of the order leave equal.
func sizeByClass(units []pack.Unit) map[order.Class]int {
	sizes := map[order.Class]int{}
	for _, u := range units {
		sizes[u.Last().Rank.Class] += len(u)
	}
	return sizes
}

// Due returns the units to remove that wait for nothing.
func (s Plan) Due() []pack.Unit {
	return pack.Without(pack.Without(s.Remove, s.Waiting()), s.Protected())
}

// Protected returns the units that are singled out, and that wait for a protection to end.
func (s Plan) Protected() []pack.Unit {
	return pack.Where(s.Remove, func(n *inventory.Node) bool { return n.SingledOut() && n.Protected() })
}

// Waiting returns the units to remove that must be closed first.
func (s Plan) Waiting() []pack.Unit { return pack.Where(s.Remove, (*inventory.Node).Waiting) }

// Why says why a member of one of the units to remove was chosen.
func (s Plan) Why(u pack.Unit, member order.Pick) string {
	switch {
	case member.MarkedBy != nil && member.MarkedBy.Leaving():
		return "replaces " + member.MarkedBy.Name() + ", which is marked with " + apis.RemoveAnnotationKey
	case member.MarkedBy != nil || member.NamedByKey():
		if member.Mark != keys.Marked {
			return "its group is marked with " + apis.RemoveAnnotationKey
		}
		return "marked with " + apis.RemoveAnnotationKey
	case member.Named:
		return "named in kubectl scaledown remove"
	case member.Abandoned:
		return order.ByDisruptionCost.Explain(member, nil) + "; launched for a replacement that was abandoned"
	}
	return pack.Explain(order.ByDisruptionCost, u, member, s.Keep)
}

// ReachableReplicas returns the highest replicas below the pool's own that it could reach, if there is one.
func ReachableReplicas(pool *inventory.Pool) (replicas int, ok bool) {
	// Such nodes stay whatever the replicas, and so does their share of the surplus.
	if slices.ContainsFunc(pool.Active, func(n *inventory.Node) bool {
		return n.MarkUnusable() || n.MarkedBy != nil && pool.ExceedsCap(len(n.GroupMembers()))
	}) {
		return 0, false
	}
	units := slices.DeleteFunc(pack.Units(pool.Active, order.ByDisruptionCost), func(u pack.Unit) bool { return pool.ExceedsCap(len(u)) })
	// sums has a bit for each number of nodes that whole units add up to. No other is worth a pick.
	sums, shifted := big.NewInt(1), new(big.Int)
	for _, u := range units {
		sums.Or(sums, shifted.Lsh(sums, uint(len(u))))
	}
	// A node that is marked, or set back for a volume, can change which groups fit.
	plain := len(pool.Pins) == 0 && !slices.ContainsFunc(pool.Active, func(n *inventory.Node) bool { return n.MarkedBy != nil })
	for surplus := pool.Surplus() + 1; surplus < sums.BitLen(); surplus++ {
		if sums.Bit(surplus) == 0 {
			continue
		}
		fits := pack.Size(pack.Pick(units, pack.Limits{Cap: pack.Room{Free: surplus}})...) == surplus
		if fits && (plain || pack.Size(forSurplus(pool, surplus).Remove...) == surplus) {
			return len(pool.Active) - surplus, true
		}
	}
	return 0, false
}
