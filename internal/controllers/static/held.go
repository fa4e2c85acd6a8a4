package static

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/decide/scaledown"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// reminderPeriod repeats the Warning before the API server's hour for events is up.
const reminderPeriod = 30 * time.Minute

// warnIfHeld tells of a pool that stays above its replicas, because core neither drifts nor repairs such a pool.
func (c *Controller) warnIfHeld(pool *inventory.Pool, proposal scaledown.Plan) {
	if pool.Surplus() == 0 {
		return
	}
	var causes []string
	if waiting := pack.Size(proposal.Waiting()...); waiting > 0 {
		causes = append(causes, fmt.Sprintf("%d must wait for on-completion pods", waiting))
	}
	ends := fmt.Sprintf("%d or more", len(pool.Active))
	switch {
	case pool.Keys.GroupsUnknown:
		causes = append(causes, "a key for its groups is unusable")
	case pack.Size(proposal.Remove...) < pool.Surplus():
		causes = append(causes, "no more whole groups fit the difference and the cap")
		if lower, ok := scaledown.ReachableReplicas(pool); ok {
			ends += fmt.Sprintf(", or to %d", lower)
		}
	}
	message := fmt.Sprintf("NodePool %s has %d nodes for %d replicas, because %s. "+
		"Drift and repair are paused for this pool meanwhile; to end that now, set replicas to %s",
		pool.Name, len(pool.Active), *pool.Spec.Replicas, strings.Join(causes, " and "), ends)
	c.recorder.Publish(events.Event{
		InvolvedObject: pool.NodePool,
		Type:           corev1.EventTypeWarning,
		Reason:         apis.EventScaleDownInProgress,
		Message:        message,
		DedupeValues:   []string{string(pool.UID), message},
		DedupeTimeout:  reminderPeriod,
	})
}
