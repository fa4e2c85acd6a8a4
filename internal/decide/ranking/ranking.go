// Package ranking turns the removal order into deletion costs, so that a ReplicaSet that shrinks empties the nodes that
// should go first. It is pure. designs/ranking.md has the reasons.
package ranking

import (
	"cmp"
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// loadSteps coarsens a node's load. Taken exactly, each pod that comes or goes would rewrite all the pods of a node.
const loadSteps = 4

// Change is the pods of one unit that should get a rank, or that should lose theirs.
type Change struct {
	Pods []*corev1.Pod
	// Rank is nil where the pods should lose their rank.
	Rank *int32
}

// Changes returns what differs from the order, beginning with the unit that should be emptied first.
func Changes(inv *inventory.Inventory) []Change {
	units := ordered(inv)
	ranks, ranked := number(lo.Map(units, func(u unit, _ int) *int32 { return u.rank })), map[*corev1.Pod]bool{}
	var changes []Change
	for i, u := range units {
		outdated := lo.Filter(u.pods, func(pod *corev1.Pod, _ int) bool {
			ranked[pod] = true
			rank, ours := marks.RankOf(pod)
			return !ours || rank != ranks[i]
		})
		changes = append(changes, Change{Pods: outdated, Rank: &ranks[i]})
	}
	for _, n := range inv.Nodes {
		changes = append(changes, Change{Pods: lo.Filter(n.Pods, func(pod *corev1.Pod, _ int) bool {
			// The pods of a leaving node keep theirs until they have gone.
			return marks.HasRankMark(pod) && !ranked[pod] && podutils.IsActive(pod) && !n.Leaving()
		})})
	}
	return slices.DeleteFunc(changes, func(c Change) bool { return len(c.Pods) == 0 })
}

// unit is a node or a group that has pods to rank.
type unit struct {
	pods  []*corev1.Pod
	place order.Rank
	// rank is the one that most of its pods have now, or nil.
	rank *int32
}

// ordered leaves the units that the order finds equal as they are ranked now, with new ones after them.
func ordered(inv *inventory.Inventory) []unit {
	dynamic := lo.Filter(inv.Nodes, func(n *inventory.Node, _ int) bool { return n.Pool != nil && !n.Pool.Static() && n.Node != nil })
	units := lo.FilterMap(pack.Units(dynamic, order.Method{Rank: placeOf}), func(members pack.Unit, _ int) (unit, bool) {
		pods := lo.FlatMap(pack.Nodes(members), func(n *inventory.Node, _ int) []*corev1.Pod { return lo.Filter(n.Movable, takesRank) })
		return unit{pods: pods, place: members.Last().Rank, rank: commonRank(pods)}, len(pods) > 0
	})
	slices.SortStableFunc(units, func(a, b unit) int {
		return cmp.Or(a.place.Compare(b.place), cmp.Compare(lo.FromPtr(a.rank), lo.FromPtr(b.rank)))
	})
	return units
}

// takesRank reports whether we may rank the pod. Only a ReplicaSet reads the cost, and a user's cost stays.
func takesRank(pod *corev1.Pod, _ int) bool {
	return podutils.IsControlledByReplicaSet(pod) && !marks.HasUsersCost(pod)
}

func placeOf(n *inventory.Node) order.Rank {
	if n.Leaving() {
		return order.Rank{Class: order.Class{Priority: math.MaxInt32}}
	}
	// A budget that is closed while one of its pods starts would move all their nodes to the end, and back.
	steady := *n
	steady.Undrainable = lo.Reject(n.Undrainable, func(u inventory.Undrainable, _ int) bool { return len(u.PDBs) == 1 && inventory.CanOpen(u.PDBs[0]) })
	place := order.ByLoad.Rank(n)
	place.Tier, place.Drifted, place.Measure = order.TierOf(&steady), n.DriftedWithGroup(), math.Ceil(place.Measure*loadSteps)
	return place
}

func commonRank(pods []*corev1.Pod) *int32 {
	counts := lo.CountValues(lo.FilterMap(pods, func(pod *corev1.Pod, _ int) (int32, bool) { return marks.RankOf(pod) }))
	if len(counts) == 0 {
		return nil
	}
	return new(slices.MaxFunc(lo.Keys(counts), func(a, b int32) int { return cmp.Or(cmp.Compare(counts[a], counts[b]), cmp.Compare(a, b)) }))
}
