// Package disruption wraps core's disruption methods. Core's loop, simulation, validators and queue stay in charge.
package disruption

import (
	"context"
	"fmt"

	"github.com/samber/lo"
	core "sigs.k8s.io/karpenter/pkg/controllers/disruption"

	"github.com/karpenter-scaledown/scaledown/internal/fetch"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Wrap returns what should run in place of core's methods, in the same order.
func Wrap(source fetch.Source, methods []core.Method) ([]core.Method, error) {
	wrapped := make([]core.Method, len(methods))
	for i, method := range methods {
		switch method.(type) {
		case *core.Drift, *core.StaticDrift:
			wrapped[i] = patientDrift{Method: method, source: source}
		case *core.Repair, *core.Emptiness, *core.MultiNodeConsolidation, *core.SingleNodeConsolidation:
			wrapped[i] = method
		default:
			return nil, fmt.Errorf("it has a disruption method of the unknown type %T", method)
		}
	}
	return wrapped, nil
}

// patientDrift keeps waiting nodes from drift, which ignores protected pods where there is a terminationGracePeriod.
type patientDrift struct {
	core.Method
	source fetch.Source
}

func (d patientDrift) ComputeCommands(ctx context.Context, budgets map[string]int, candidates ...*core.Candidate) ([]core.Command, error) {
	inv, err := d.source.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	sheets := lo.KeyBy(inv.Nodes, func(n *inventory.Node) string { return n.Claim.Name })
	return d.Method.ComputeCommands(ctx, budgets, lo.Filter(candidates, func(c *core.Candidate, _ int) bool {
		n := sheets[c.NodeClaim.Name]
		return n != nil && !n.Waiting()
	})...)
}
