package disruption

import (
	"context"
	"errors"
	"time"

	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/state"

	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// renewAfter is far below the age at which core's queue gives a command up.
const renewAfter = time.Minute

var errSurging = errors.New("waiting for the pods' successors")

// successorsReady fails while the surges of the command's nodes are under way, and for good once one has failed.
func (g *Gate) successorsReady(command *coredisruption.Command) error {
	if !g.source.Keys.Surge {
		return nil
	}
	claims, now := claimsOf(command.Candidates), g.source.Clock.Now()
	switch g.tracker.SurgeCommand(claims, now) {
	case surge.Proceed:
		return nil
	case surge.Undo:
		for _, claim := range claims {
			g.tracker.CallOff(claim)
		}
		return coredisruption.NewUnrecoverableError(errors.New("a pod got no successor"))
	}
	// The queue's timeout is meant for the replacements, which are ready. From here on max-surge-wait sets the limit.
	g.renewing.Lock()
	defer g.renewing.Unlock()
	if now.Sub(command.CreationTimestamp) > renewAfter {
		command.CreationTimestamp = now
	}
	return errSurging
}

// reasonOf is Command.Reason without its copy of the whole command, whose timestamp another goroutine may be renewing.
func reasonOf(command *coredisruption.Command) v1.DisruptionReason { return command.Method.Reason() }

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
