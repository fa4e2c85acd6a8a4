package savings

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/explain/avoidable"
	"github.com/karpenter-scaledown/scaledown/internal/fingerprint"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

func suspectedNodes(reports []explain.Report) sets.Set[*inventory.Node] {
	return sets.New(avoidable.NodesOf(avoidable.Suspects(reports))...)
}

// fingerprintOf sums up what the figures depend on, so that a cluster at rest is not simulated.
func fingerprintOf(reports []explain.Report, price func(*inventory.Node) float64) (sum fingerprint.Sum) {
	type node struct {
		claim                             types.UID
		suspected, initialized, inService bool
		// hasFigure makes it a change when someone takes a figure off.
		hasFigure bool
		cause     decide.Cause
		priority  int32
		taint     inventory.TaintMode
		groupSize int
		price     float64
	}
	suspected, pools := suspectedNodes(reports), sets.New[*inventory.Pool]()
	for _, r := range reports {
		n := r.Node
		cost, _ := marks.AvoidableCostOf(n.Claim)
		sum += fingerprint.Of(node{
			claim: n.Claim.UID, suspected: suspected.Has(n), initialized: n.Initialized, inService: n.InService(),
			hasFigure: cost != nil, cause: r.Cause, priority: n.Priority, taint: n.TaintMode,
			groupSize: len(n.GroupMembers()), price: price(n),
		})
		sum += fingerprint.OfEach(n.Pods, func(pod *corev1.Pod) string { return string(pod.UID) + string(pod.Status.Phase) })
		if n.Pool != nil {
			pools.Insert(n.Pool)
		}
	}
	return sum + fingerprint.OfEach(pools.UnsortedList(), func(pool *inventory.Pool) string {
		return fmt.Sprint(pool.UID, pool.Generation, pool.Annotations)
	})
}
