package order

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Method is how one way of removing nodes ranks them.
type Method struct {
	Rank func(*inventory.Node) Rank
	// Merit words a win by the fourth rule.
	Merit string
}

// ByDisruptionCost is the method of a static pool's scale-down.
var ByDisruptionCost = Method{
	Rank: func(n *inventory.Node) Rank {
		return Rank{Class: ClassOf(n), Closed: n.Admission == inventory.Closed, Measure: n.DisruptionCost}
	},
	Merit: "lower disruption cost",
}

// ByTimeDrifted is the method of drift.
var ByTimeDrifted = Method{
	Rank: func(n *inventory.Node) Rank {
		return Rank{Class: ClassOf(n), Closed: n.Admission == inventory.Closed, Measure: float64(n.DriftedAt.Unix())}
	},
	Merit: "drifted for longer",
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
		if offered := n.Node.Status.Allocatable[name]; !offered.IsZero() && name != corev1.ResourceEphemeralStorage {
			share = max(share, asked.AsApproximateFloat64()/offered.AsApproximateFloat64())
		}
	}
	return share
}
