package disruption

import (
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"
	core "sigs.k8s.io/karpenter/pkg/controllers/disruption"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/ledger"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/selection"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/order"
	"github.com/karpenter-scaledown/scaledown/internal/pack"
)

// extent says how much of a command must hold for any of it to run.
type extent bool

const (
	// whole is for a command that rests on one simulation of all its nodes.
	whole extent = true
	// unitByUnit is for empty nodes, which do not depend on each other.
	unitByUnit extent = false
)

// admit is the last step before a command goes to core. Time has passed since its nodes were selected, so it looks
// afresh at on-completion pods, groups and floors, and takes the command's share of the cap.
func (s *shared) admit(ctx context.Context, selected *pass, method order.Method, command core.Command, need extent) ([]core.Command, error) {
	if command.Decision() == core.NoOpDecision {
		return nil, nil
	}
	p, err := s.begin(ctx, selected.reason, nil, command.Candidates)
	if err != nil {
		return nil, err
	}
	admitted, err := s.Ledger.Reserve(ctx, ledger.Disruption, func(room pack.Room) []pack.Unit {
		p.limits.Cap = pack.Room{Free: room.Free, Soon: room.Free}
		units := pack.Pick(pack.Units(p.nodes, method), p.limits)
		if need == whole && pack.Size(units...) < len(command.Candidates) {
			return nil
		}
		return units
	})
	if err != nil || len(admitted) == 0 {
		return nil, err
	}
	command.Candidates = p.candidatesOf(admitted...)
	p.markSuccessors(command)
	s.start(selected, method, admitted)
	return []core.Command{command}, nil
}

// start notes the units of the commands that a method is about to return, and says why they were chosen.
func (s *shared) start(selected *pass, method order.Method, units []pack.Unit) {
	s.started = inventory.UIDs(pack.Nodes(units...))
	s.Gate.expect(units, selected.reason)
	chosen := lo.SliceToMap(pack.Nodes(units...), func(n *inventory.Node) (string, bool) { return n.Claim.Name, true })
	passedOver := order.Sort(slices.DeleteFunc(slices.Clone(selected.nodes), func(n *inventory.Node) bool { return chosen[n.Claim.Name] }), method)
	for _, u := range units {
		for _, pick := range u {
			// A pool that uses no key gets no event that stock would not write.
			if u.Pool().Static() || keyed(u.Pool()) {
				selection.Announce(s.OwnRecorder, pick, fmt.Sprintf("Chosen as %s: %s", selected.reason, pack.Explain(method, u, pick, passedOver)))
			}
		}
	}
}
