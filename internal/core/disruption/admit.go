package disruption

import (
	"context"
	"fmt"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// extent says how much of a command must hold for any of it to run.
type extent bool

const (
	// whole is for a command that rests on one simulation of all its nodes.
	whole extent = true
	// unitByUnit is for empty nodes, which do not depend on each other.
	unitByUnit extent = false
)

// admit is the last step before a command goes to core. Time has passed since its nodes were selected, so it decides
// afresh, and reserves the command's share of the cap.
func (s *executor) admit(ctx context.Context, selected *pass, command coredisruption.Command, need extent) ([]coredisruption.Command, error) {
	if command.Decision() == coredisruption.NoOpDecision {
		return nil, nil
	}
	var p *pass
	admitted, err := s.Tracker.Reserve(ctx, selected.method, func(decisions *decide.Decisions) []pack.Unit {
		p = newPass(decisions, selected.method, nil, command.Candidates)
		if units := p.queue.Starts(); need == unitByUnit || pack.Size(units...) == len(command.Candidates) {
			return units
		}
		return nil
	})
	if err != nil || len(admitted) == 0 {
		return nil, err
	}
	command.Candidates = p.candidatesOf(admitted...)
	markSuccessors(p.decisions.Inventory, command)
	s.issued = []coredisruption.Command{command}
	s.announce(selected, admitted)
	return []coredisruption.Command{command}, nil
}

var chosenFor = map[decide.Cause]string{
	decide.CauseEmpty: "Chosen for removal, as no pod needs the node", decide.CauseUnderutilized: "Chosen for consolidation", decide.CauseDrifted: "Chosen to be replaced for drift",
	decide.CauseAged: "Chosen to be replaced for its age", decide.CauseRequested: "Chosen to be replaced on request",
}

// announce says why the units were chosen, and not the others of the pass.
func (s *executor) announce(selected *pass, units []pack.Unit) {
	chosen := sets.New(inventory.UIDs(pack.Nodes(units...))...)
	passedOver := order.Sort(lo.Reject(pack.Nodes(selected.queue.Units...), func(n *inventory.Node, _ int) bool { return chosen.Has(n.Claim.UID) }), selected.order())
	for _, u := range units {
		for _, pick := range u {
			// A pool that uses no key gets no event that stock would not write.
			if cause := selected.method.CauseFor(pick.Node); u.Pool().Static() || u.Pool().Reorders() || cause != selected.method.Cause() {
				removal.Announce(s.OwnRecorder, pick, fmt.Sprintf("%s. Its rank: %s", chosenFor[cause], pack.Explain(selected.order(), u, pick, passedOver)))
			}
		}
	}
}
