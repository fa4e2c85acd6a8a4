package static

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plan"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// reminderPeriod repeats the Warning before the API server's hour for events is up.
const reminderPeriod = 30 * time.Minute

// warnIfHeld tells of a pool that stays above its replicas, because core neither drifts nor repairs such a pool.
func (c *Controller) warnIfHeld(pool *inventory.Pool, proposal plan.Static) {
	if pool.Surplus() == 0 {
		return
	}
	message := fmt.Sprintf("NodePool %s has %d nodes for %d replicas, because %d must wait for on-completion pods. "+
		"Drift and repair are paused for this pool meanwhile; to end that now, set replicas to %d or more",
		pool.Name, len(pool.Active), *pool.Spec.Replicas, len(proposal.Waiting()), len(pool.Active))
	c.recorder.Publish(events.Event{
		InvolvedObject: pool.NodePool,
		Type:           corev1.EventTypeWarning,
		Reason:         apis.EventScaleDownInProgress,
		Message:        message,
		DedupeValues:   []string{string(pool.UID), message},
		DedupeTimeout:  reminderPeriod,
	})
}
