package steering

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// turnover follows a pool's jobs, to tell the moment between one job and the next from a fall in demand.
type turnover struct {
	running map[types.UID]*corev1.Pod
	// ended has the jobs of the last settleTime, the earliest first.
	ended []endedJob
}

type endedJob struct {
	inventory.PendingPod
	at time.Time
	// replaced means that another job has started in its place.
	replaced bool
}

func (t *turnover) follow(pool *inventory.Pool, now time.Time) {
	running, started := make(map[types.UID]*corev1.Pod, len(t.running)), 0
	for _, n := range pool.Nodes {
		for _, job := range n.Completing {
			if running[job.UID] = t.running[job.UID]; running[job.UID] == nil {
				// Without a copy, each job would keep a list of all the cluster's pods in memory.
				running[job.UID] = new(*job)
				started++
			}
		}
	}
	t.ended = slices.DeleteFunc(t.ended, func(job endedJob) bool { return now.Sub(job.at) >= settleTime })
	for uid, job := range t.running {
		if running[uid] == nil {
			t.ended = append(t.ended, endedJob{PendingPod: inventory.AsPending(job), at: now})
		}
	}
	for i := range t.ended {
		if started > 0 && !t.ended[i].replaced {
			t.ended[i].replaced = true
			started--
		}
	}
	t.running = running
}

// expected returns the least that the pool needs room for if demand has not fallen: a job for each that has just ended
// with none in its place, or else one, each as small as the smallest that has ended.
func (t *turnover) expected() []inventory.PendingPod {
	if len(t.ended) == 0 {
		return nil
	}
	smallest := slices.MaxFunc(t.ended, func(a, b endedJob) int { return inventory.LargestFirst(a.PendingPod, b.PendingPod) })
	missing := lo.CountBy(t.ended, func(job endedJob) bool { return !job.replaced })
	return slices.Repeat([]inventory.PendingPod{smallest.PendingPod}, max(1, missing))
}
