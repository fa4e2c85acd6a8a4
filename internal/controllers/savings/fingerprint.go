package savings

import (
	"fmt"
	"hash/fnv"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/explain/avoidable"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

func suspectedNodes(reports []explain.Report) sets.Set[*inventory.Node] {
	return sets.New(avoidable.NodesOf(avoidable.Suspects(reports))...)
}

// fingerprint sums up what the figures depend on, so that a cluster at rest is not simulated. It is a sum, because the
// cache lists objects in no order.
func fingerprint(reports []explain.Report, price func(*inventory.Node) float64) (sum uint64) {
	add := func(text string) {
		hash := fnv.New64a()
		_, _ = hash.Write([]byte(text)) // A hash takes every write.
		sum += hash.Sum64()
	}
	suspected := suspectedNodes(reports)
	for _, r := range reports {
		n := r.Node
		// A figure that someone has taken off is a change too.
		cost, _ := marks.AvoidableCostOf(n.Claim)
		add(fmt.Sprint(n.Claim.UID, suspected.Has(n), cost == nil, r.Cause, n.Priority, n.Initialized, n.InService(), n.TaintMode, len(n.GroupMembers()), price(n)))
		if n.Pool != nil {
			add(fmt.Sprint(n.Claim.UID, n.Pool.Generation, n.Pool.Annotations))
		}
		for _, pod := range n.Pods {
			add(string(pod.UID) + string(pod.Status.Phase))
		}
	}
	return sum
}
