package pack

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Keepers are the nodes that make up a pool's floors, each with the floors that need it. An unmodified Karpenter knows
// no floors, so the companion holds these nodes and leaves it the others.
type Keepers map[*inventory.Node][]corev1.ResourceName

const (
	// driftTurn is how long a drifted keeper is let go before another is tried.
	driftTurn = 5 * time.Minute
	// idleAfter keeps a hold from moving each time that its node is empty for a moment.
	idleAfter = time.Minute
)

// floor is one of a pool's floors, and how much of it each node gives.
type floor struct {
	name   corev1.ResourceName
	amount float64
	size   func(*inventory.Node) float64
}

func floorsOf(pool *inventory.Pool) []floor {
	var floors []floor
	if pool.Keys.MinNodes > 0 {
		floors = append(floors, floor{resources.Node, float64(pool.Keys.MinNodes), func(*inventory.Node) float64 { return 1 }})
	}
	for _, name := range slices.Sorted(maps.Keys(pool.Keys.MinResources)) {
		floors = append(floors, floor{name, thousandths(pool.Keys.MinResources[name]), func(n *inventory.Node) float64 { return thousandths(n.Capacity(name)) }})
	}
	return floors
}

// KeepersOf chooses enough nodes for the pool's floors, and none that they could do without.
func KeepersOf(pool *inventory.Pool, now time.Time) Keepers {
	if !pool.Consolidates() || !pool.Keys.HasFloors() {
		return nil
	}
	keepers := choose(pool, now)
	for _, n := range dueForDrift(lo.Keys(keepers), pool.Budget(v1.DisruptionReasonDrifted).Free(), now) {
		delete(keepers, n)
	}
	return keepers
}

// dueForDrift returns the drifted keepers to let go: a hold stops drift too, which a floor must not. It is no more than
// drift may take now, or emptiness and consolidation could take the rest under their own budgets.
func dueForDrift(keepers []*inventory.Node, budget int, now time.Time) []*inventory.Node {
	drifted := lo.Filter(keepers, func(n *inventory.Node, _ int) bool { return n.Drifted() })
	slices.SortFunc(drifted, func(a, b *inventory.Node) int { return cmp.Compare(a.Claim.Name, b.Claim.Name) })
	blocked, free := lo.FilterReject(drifted, func(n *inventory.Node, _ int) bool { return n.Protected() || n.Waiting() || len(n.Guarded) > 0 })
	// They take turns, because core may refuse one for a cause that cannot be seen from outside.
	inTurn := func(nodes []*inventory.Node) []*inventory.Node {
		first := int(now.Unix()/int64(driftTurn.Seconds())) % max(1, len(nodes))
		return slices.Concat(nodes[first:], nodes[:first])
	}
	return lo.Slice(slices.Concat(inTurn(free), inTurn(blocked)), 0, budget)
}

func choose(pool *inventory.Pool, now time.Time) Keepers {
	candidates := lo.Filter(pool.Active, func(n *inventory.Node, _ int) bool { return n.Initialized })
	if pool.Keys.FloorsUnknown {
		return lo.SliceToMap(candidates, func(n *inventory.Node) (*inventory.Node, []corev1.ResourceName) { return n, nil })
	}
	floors := floorsOf(pool)
	keepers := needed(candidates, floors, now)
	// A hold that moves is lifted only once the new one is in place.
	if !lo.EveryBy(lo.Keys(keepers), (*inventory.Node).KeptFromStock) {
		for _, n := range candidates {
			if n.Held && keepers[n] == nil {
				keepers[n] = lo.Map(floors, func(f floor, _ int) corev1.ResourceName { return f.name })
			}
		}
	}
	return keepers
}

// needed goes through the nodes from the worst keeper to the best, and lets go of each that the floors can do without.
func needed(candidates []*inventory.Node, floors []floor, now time.Time) Keepers {
	above := lo.Map(floors, func(f floor, _ int) float64 { return lo.SumBy(candidates, f.size) - f.amount })
	keepers := Keepers{}
	pinned := sets.New(lo.Filter(candidates, func(n *inventory.Node, _ int) bool { return pinnedByPod(n, candidates) })...)
	best := slices.SortedFunc(slices.Values(candidates), func(a, b *inventory.Node) int { return betterKeeper(a, b, pinned, now) })
	for _, n := range slices.Backward(best) {
		for i, f := range floors {
			if size := f.size(n); size > max(0, above[i]) || above[i] < 0 && n.LostCapacity(f.name) {
				keepers[n] = append(keepers[n], f.name)
			}
		}
		// A node that is drifted or out of service only makes up a shortfall. It frees no other.
		if keepers[n] == nil || !n.InService() || n.Drifted() {
			for i, f := range floors {
				above[i] -= f.size(n)
			}
		}
	}
	return keepers
}

// pinnedByPod reports whether one of the node's pods may not be evicted, or selects none of the other nodes.
func pinnedByPod(n *inventory.Node, all []*inventory.Node) bool {
	if len(n.Protections) > 0 || n.Waiting() || len(n.Guarded) > 0 {
		return true
	}
	return slices.ContainsFunc(n.Movable, func(pod *corev1.Pod) bool {
		affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
		return !slices.ContainsFunc(all, func(other *inventory.Node) bool {
			matches, _ := affinity.Match(other.Node)
			return matches && other != n
		})
	})
}

// betterKeeper prefers the nodes that would stay anyway, so that a floor costs as little as under the extension, and
// then those that are held already, so that holds seldom move.
func betterKeeper(a, b *inventory.Node, pinned sets.Set[*inventory.Node], now time.Time) int {
	first := func(is func(*inventory.Node) bool) int { return lo.Ternary(is(b), 1, 0) - lo.Ternary(is(a), 1, 0) }
	return cmp.Or(
		first((*inventory.Node).InService),
		first(func(n *inventory.Node) bool { return !n.Drifted() }),
		first(func(n *inventory.Node) bool { return n.DisabledBy != "" }),
		first(pinned.Has),
		first(func(n *inventory.Node) bool {
			return !n.Empty() || now.Sub(n.Claim.Status.LastPodEventTime.Time) < idleAfter
		}),
		first(func(n *inventory.Node) bool { return n.Held }),
		first(func(n *inventory.Node) bool { return n.TaintMode == inventory.Open }),
		a.Claim.CreationTimestamp.Compare(b.Claim.CreationTimestamp.Time),
		cmp.Compare(a.Claim.Name, b.Claim.Name),
	)
}
