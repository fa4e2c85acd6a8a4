package pack

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Shortfall is how much a unit's replacements have to bring for each floor of its pool: nodes for min-nodes, and
// thousandths for a resource. It has only the floors that lack something.
type Shortfall map[corev1.ResourceName]float64

// ShortfallWithout returns what the floors would lose with the nodes. That is never more than those bring, so that a
// pool which is below a floor does not grow. Where a floor is unusable, each node might be needed.
func ShortfallWithout(pool *inventory.Pool, nodes []*inventory.Node) Shortfall {
	if pool.Keys.FloorsUnknown {
		return Shortfall{resources.Node: float64(len(nodes))}
	}
	short := Shortfall{}
	for _, a := range AboveFloors(pool).Allowances {
		if lack := lo.SumBy(nodes, a.Share) - a.Left; lack > 0 {
			short[a.Floor] = max(short[a.Floor], lack)
		}
	}
	return short
}

// Less returns what is left once a node of that capacity has come.
func (s Shortfall) Less(capacity corev1.ResourceList) Shortfall {
	rest := Shortfall{}
	for name, lack := range s {
		if lack -= lo.Ternary(name == resources.Node, 1, thousandths(capacity[name])); lack > 0 {
			rest[name] = lack
		}
	}
	return rest
}
