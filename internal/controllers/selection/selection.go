// Package selection tells the world that a node has been chosen for removal, whichever controller chose it.
package selection

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/metrics"
	"github.com/karpenter-scaledown/scaledown/internal/order"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Announce puts the message on the NodeClaim and its Node.
func Announce(recorder events.Recorder, pick order.Pick, message string) {
	selected := events.Event{InvolvedObject: pick.Claim, Type: corev1.EventTypeNormal, Reason: apis.EventScaleDownSelected, Message: message}
	recorder.Publish(selected)
	if pick.Node.Node != nil {
		selected.InvolvedObject = pick.Node.Node
		recorder.Publish(selected)
	}
}

var tierLabel = strings.NewReplacer(" ", "_", "-", "_")

// Removal is how a node's removal is counted. It is made when the node is chosen, since draining changes its tier.
type Removal struct {
	pool, reason string
	tier         order.Tier
}

// RemovalOf describes the removal of a node that has been chosen for that reason.
func RemovalOf(pick order.Pick, reason string) Removal {
	return Removal{pool: pick.Pool.Name, reason: strings.ToLower(reason), tier: order.TierOf(pick.Node)}
}

// Count adds the removal to those of its tier. Call it once the removal is past recall.
func (r Removal) Count() {
	metrics.Removals.Inc(map[string]string{metrics.NodePool: r.pool, metrics.Reason: r.reason, metrics.Tier: tierLabel.Replace(r.tier.String())})
}
