package inventory

import (
	"context"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	disruptionutils "sigs.k8s.io/karpenter/pkg/utils/disruption"
)

// Weight has the two figures of a candidate by one of which core sorts for emptiness and consolidation.
type Weight struct{ DisruptionCost, SavingsRatio float64 }

// Weight is what core would find for the node at that price, for those who have no candidate to ask. The context carries
// core's options.
func (n *Node) Weight(ctx context.Context, price float64) Weight {
	moving := lo.SumBy(slices.Concat(n.Movable, n.Completing), func(pod *corev1.Pod) float64 { return max(0, disruptionutils.EvictionCost(ctx, pod)) })
	return Weight{DisruptionCost: disruptionutils.ReschedulingCost(ctx, n.Pods) * n.lifeLeft, SavingsRatio: price / (1 + moving)}
}
