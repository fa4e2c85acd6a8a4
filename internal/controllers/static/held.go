package static

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/decide/scaledown"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// reminderPeriod repeats the Warning before the API server's hour for events is up.
const reminderPeriod = 30 * time.Minute

// warnIfHeld tells of a pool that stays above its replicas, because core neither drifts nor repairs such a pool.
func (c *Controller) warnIfHeld(pool *inventory.Pool, proposal scaledown.Plan) {
	hold, held := explain.AboveReplicas(pool, proposal)
	if !held {
		return
	}
	c.recorder.Publish(events.Event{
		InvolvedObject: pool.NodePool,
		Type:           corev1.EventTypeWarning,
		Reason:         apis.EventScaleDownInProgress,
		Message:        hold.Message,
		DedupeValues:   []string{string(pool.UID), hold.Message},
		DedupeTimeout:  reminderPeriod,
	})
}
