package removal

import (
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Count is how a node's removal is counted in the metrics.
type Count struct {
	Pool   string
	Method decide.Method
	Tier   order.Tier
}

// CountOf describes the removal of a node that a method has just chosen.
func CountOf(n *inventory.Node, method decide.Method) Count {
	return Count{Pool: n.Pool.Name, Method: method, Tier: order.TierOf(n)}
}
