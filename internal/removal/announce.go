package removal

import (
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/metrics"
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

// Count is how a node's removal is counted in the metrics.
type Count struct {
	pool, reason string
	tier         order.Tier
}

// CountOf describes the removal of a node that a method has just chosen.
func CountOf(n *inventory.Node, method decide.Method) Count {
	reason := lo.Ternary(method == decide.ByScaleDown, "scale_down", strings.ToLower(string(method.Cause())))
	return Count{pool: n.Pool.Name, reason: reason, tier: order.TierOf(n)}
}

// Add counts the removal. Call it once that is past recall.
func (c Count) Add() {
	metrics.Removals.Inc(map[string]string{metrics.NodePool: c.pool, metrics.Reason: c.reason, metrics.Tier: tierLabel.Replace(c.tier.String())})
}
