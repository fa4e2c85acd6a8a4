package order

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Method is how one way of removing nodes ranks them.
type Method struct {
	Rank func(*inventory.Node) Rank
	// Merit says in a few words why a node goes before another that differs only in Measure.
	Merit string
}

// ByDisruptionCost is the method of a static pool's scale-down.
var ByDisruptionCost = Method{
	Rank: func(n *inventory.Node) Rank {
		class := classOf(n)
		class.SingledOut = n.SingledOut()
		return Rank{
			Class: class, Drifted: n.DriftedWithGroup(), Closed: n.TaintMode != inventory.Open, Measure: n.DisruptionCost,
			HasTurn: n.DriftedWithGroup() && n.HasTurn(), LastFor: lo.Ternary(CanSetBack(n), n.LastFor, nil),
		}
	},
	Merit: "lower disruption cost",
}

// ByTimeDrifted is the method of drift.
var ByTimeDrifted = Method{
	Rank: func(n *inventory.Node) Rank {
		return Rank{
			Class: classInPool(n), Closed: n.TaintMode == inventory.Closed, Requested: n.DueWithGroup() == inventory.DueByRequest,
			Measure: float64(n.DriftedAt.Unix()),
		}
	},
	Merit: "drifted for longer",
}

// Weights are what emptiness and consolidation sort by. With the zero value all nodes weigh the same.
type Weights struct {
	bySavings bool
	of        func(*inventory.Node) inventory.Weight
}

// Weighing returns the weights of the core that runs the inventory's cluster.
func Weighing(inv *inventory.Inventory, of func(*inventory.Node) inventory.Weight) Weights {
	return Weights{bySavings: inv.SortsBySavings, of: of}
}

// Method is the method of emptiness and consolidation.
func (w Weights) Method() Method {
	return Method{
		Rank:  func(n *inventory.Node) Rank { return Rank{Class: classInPool(n), Measure: w.measure(n)} },
		Merit: lo.Ternary(w.bySavings, "saves more", ByDisruptionCost.Merit),
	}
}

func (w Weights) measure(n *inventory.Node) float64 {
	switch {
	case w.of == nil:
		return 0
	case w.bySavings:
		return -w.of(n).SavingsRatio
	default:
		return w.of(n).DisruptionCost
	}
}

// classInPool keeps core's order in a dynamic pool in which no priority is set: empty nodes first, and then the measure.
func classInPool(n *inventory.Node) Class {
	switch {
	case n.Pool != nil && (n.Pool.Static() || n.Pool.Prioritized):
		return classOf(n)
	case n.Empty():
		return Class{Tier: Empty}
	default:
		return Class{Tier: NeedsEvictions}
	}
}

// Unclassed returns the method with only its Measure, so that protection, priority and tier do not count.
func (m Method) Unclassed() Method {
	return Method{Rank: func(n *inventory.Node) Rank { return Rank{Measure: m.Rank(n).Measure} }, Merit: m.Merit}
}

// SettingBack returns the method with more nodes that rank as the last for a pod's volume.
func (m Method) SettingBack(lastFor map[*inventory.Node]*corev1.Pod) Method {
	return Method{Merit: m.Merit, Rank: func(n *inventory.Node) Rank {
		rank := m.Rank(n)
		if pod := lastFor[n]; pod != nil {
			rank.Tier, rank.LastFor = CannotDrain, pod
		}
		return rank
	}}
}

// ByLoad is the method of steering: the highest priorities, and then the emptiest nodes whatever their tier.
var ByLoad = Method{
	Rank: func(n *inventory.Node) Rank {
		return Rank{Class: Class{Protected: n.Protected(), Priority: n.Priority}, Measure: load(n)}
	},
	Merit: "emptier",
}

// load is the share of the node that its pods ask for, in the resource that they fill most.
func load(n *inventory.Node) float64 {
	share := 0.0
	for name, asked := range resources.RequestsForPods(slices.Concat(n.Movable, n.Completing)...) {
		if offered := n.Node.Status.Allocatable[name]; !offered.IsZero() {
			share = max(share, asked.AsApproximateFloat64()/offered.AsApproximateFloat64())
		}
	}
	return share
}
