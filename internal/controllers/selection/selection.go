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

// Count adds the node to the removals of its tier.
func Count(pick order.Pick, reason string) {
	metrics.Removals.Inc(map[string]string{
		metrics.NodePool: pick.Pool.Name, metrics.Reason: strings.ToLower(reason), metrics.Tier: tierLabel.Replace(order.TierOf(pick.Node).String()),
	})
}
