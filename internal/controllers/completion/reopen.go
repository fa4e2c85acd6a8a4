package completion

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide/steering"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// reopen looks for pending pods that need a closed node, and reports whether to look again soon.
func (c *Controller) reopen(ctx context.Context, inv *inventory.Inventory, unwanted steering.Unwanted) (pending bool, err error) {
	start := c.source.Clock.Now()
	if start.Before(c.nextReopening) {
		return len(inv.Pending) > 0, nil
	}
	var errs []error
	pending = c.reopening.Search(inv, unwanted, steering.Placer{
		HasLocalVolume: func(pod *corev1.Pod) bool { return c.simulator.HasLocalVolume(ctx, pod) },
		Homeless: func(pods []*corev1.Pod) []*corev1.Pod {
			homeless, err := c.simulator.Homeless(ctx, inv, pods)
			errs = append(errs, err)
			return homeless
		},
		Landing: func(pods []*corev1.Pod, n *inventory.Node) []*corev1.Pod {
			landing, err := c.simulator.Landing(ctx, pods, n)
			errs = append(errs, err)
			return landing
		},
	})
	c.nextReopening = start.Add(restFactor * c.source.Clock.Since(start))
	return pending, errors.Join(errs...)
}
