package deletes

import (
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/metrics"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Announce says why a node was chosen. It puts the message on the NodeClaim and its Node.
func Announce(recorder events.Recorder, pick order.Pick, message string) {
	selected := events.Event{InvolvedObject: pick.Claim, Type: corev1.EventTypeNormal, Reason: apis.EventScaleDownSelected, Message: message}
	recorder.Publish(selected)
	if pick.Node.Node != nil {
		selected.InvolvedObject = pick.Node.Node
		recorder.Publish(selected)
	}
}

// Count adds nodes to the metric of removals. Call it once their removal is past recall.
func Count(counts ...removal.Count) {
	for _, c := range counts {
		metrics.Removals.Inc(metrics.RemovalLabels(c.Pool, c.Method, c.Tier))
	}
}
