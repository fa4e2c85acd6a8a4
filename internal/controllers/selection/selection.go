// Package selection tells the world that a node has been chosen for removal, whichever controller chose it.
package selection

import (
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/events"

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
