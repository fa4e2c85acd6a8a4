package soak

import (
	"fmt"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
)

// orphanMargin is how long after max-surge-wait a surge may take to be cleared away.
const orphanMargin = time.Minute

// An orphan is a pod too many, which is wrong once it has lasted for the limit.
type orphan struct {
	finding Finding
	limit   time.Duration
}

// checkOwner allows no time: without an owner, a pod would outlive its Deployment if Karpenter stopped just then.
func (r *Replay) checkOwner(before, p *pod) {
	if p.active() && len(p.OwnerReferences) == 0 && len(before.OwnerReferences) > 0 {
		r.violate(PodOrphaned, "%s has no owner", p.Name)
	}
}

func (r *Replay) orphans() []orphan {
	var found []orphan
	for _, w := range where(r.workloads, func(w *workload) bool { return w.surged }) {
		released, counted := lo.FilterReject(r.replicasOf(w), func(p *pod, _ int) bool { return p.released() })
		for _, p := range released {
			// With the time in it, a second release is timed from its own start.
			detail := fmt.Sprintf("%s has been released since %s", p.Name, p.surge.since.Format(time.StampMilli))
			found = append(found, orphan{Finding{PodOrphaned, detail}, p.surge.wait + orphanMargin})
		}
		// A rollout rightly has a pod more, in another ReplicaSet, for as long as that takes to start.
		largest := lo.Max(lo.Values(lo.CountValuesBy(counted, func(p *pod) types.UID { return p.owner().UID })))
		if largest > w.replicas() || len(counted) > w.replicas() && !w.rolling {
			detail := fmt.Sprintf("Deployment %s has more pods than its %d replicas", w.name, w.replicas())
			found = append(found, orphan{Finding{PodOrphaned, detail}, r.poolFor(counted[0]).surgeWait() + orphanMargin})
		}
	}
	return found
}
