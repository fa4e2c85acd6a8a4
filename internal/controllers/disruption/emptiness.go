package disruption

import (
	"context"

	core "sigs.k8s.io/karpenter/pkg/controllers/disruption"

	"github.com/karpenter-scaledown/scaledown/internal/pack"
)

type emptiness struct {
	core.Method
	*shared
	validator core.Validator
}

func newEmptiness(s *shared) *emptiness {
	tools := s.newToolkit()
	return &emptiness{Method: tools.emptiness, shared: s, validator: tools.emptinessValidator}
}

// ComputeCommands hands core exactly the nodes that the packer picks.
func (e *emptiness) ComputeCommands(ctx context.Context, budgets map[string]int, candidates ...*core.Candidate) ([]core.Command, error) {
	p, err := e.begin(ctx, e.Reason(), budgets, candidates)
	if err != nil {
		return nil, err
	}
	picked := pack.Pick(pack.Units(p.nodes, p.bySavings()), p.limits)
	// Given no nodes, core would conclude that there are none, and not look again for minutes.
	if len(picked) == 0 {
		return nil, nil
	}
	command, err := first(e.Method.ComputeCommands(ctx, budgets, p.candidatesOf(picked...)...))
	if err != nil || command.Decision() == core.NoOpDecision {
		return nil, err
	}
	// The validator silently drops the nodes that no longer qualify. Admission then drops their groups.
	if command, err = e.validate(ctx, e.validator, command, validationDelay); err != nil {
		return nil, err
	}
	return e.admit(ctx, p, p.bySavings(), command, unitByUnit)
}
