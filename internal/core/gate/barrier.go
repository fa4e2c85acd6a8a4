package gate

import (
	"context"

	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/karpenter/pkg/controllers/state"

	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Barrier treats nodes as core treats a command's candidates, for the surges that no command covers.
type Barrier struct {
	Cluster *state.Cluster
	Client  client.Client
}

// Bar keeps new pods off nodes that are past recall. Core's loop takes the taint off any node that it has not marked.
// The mark also lets a static pool launch, if its replicas rise meanwhile.
func (b Barrier) Bar(ctx context.Context, nodes []*inventory.Node) error {
	b.Cluster.MarkForDeletion(lo.Map(nodes, func(n *inventory.Node, _ int) string { return n.Claim.Status.ProviderID })...)
	return state.RequireNoScheduleTaint(ctx, b.Client, true, lo.FilterMap(nodes, func(n *inventory.Node, _ int) (*state.StateNode, bool) {
		return &state.StateNode{Node: n.Node, NodeClaim: n.Claim}, !surge.Barred(n)
	})...)
}
