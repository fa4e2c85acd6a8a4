package fetch

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
)

// priorityLife is less than core's wait before it validates a removal, so that the validation sees a new answer.
const priorityLife = 10 * time.Second

// LowestPriority returns the function that keys.Reader takes under that name. It goes through all pods, and so keeps
// each answer for a while.
func LowestPriority(ctx context.Context, cache client.Reader, reader keys.Reader, clk clock.PassiveClock) func() int32 {
	var (
		mu     sync.Mutex
		lowest int32
		readAt time.Time
	)
	return func() int32 {
		mu.Lock()
		defer mu.Unlock()
		if clk.Since(readAt) < priorityLife {
			return lowest
		}
		pods := &corev1.PodList{}
		if err := list(ctx, cache, "pods", pods); err != nil {
			return math.MinInt32 // In doubt, any pod could preempt, and so keeps its node.
		}
		lowest, readAt = reader.LowestAmong(slices.Values(lo.ToSlicePtr(pods.Items))), clk.Now()
		return lowest
	}
}
