package methods

import (
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"

	"github.com/karpenter-scaledown/scaledown/internal/apply/deletes"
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

// admit is the last step before a command goes to core. It returns what is left of the command.
func (s *Set) admit(ctx context.Context, selected *pass, command coredisruption.Command, need extent) ([]coredisruption.Command, error) {
	if command.Decision() == coredisruption.NoOpDecision {
		return nil, nil
	}
	admitted, err := s.bid(ctx, selected, command.Candidates, need)
	if err != nil || len(admitted) == 0 {
		return nil, err
	}
	command.Candidates = admitted
	markReplacements(selected.decisions.Inventory, command)
	s.issued = []coredisruption.Command{command}
	return []coredisruption.Command{command}, nil
}

// bid returns those of the candidates that may start. Time has passed since they were selected, so the engine decides
// afresh, and gives them their places under the cap.
func (s *Set) bid(ctx context.Context, selected *pass, candidates []*coredisruption.Candidate, need extent) ([]*coredisruption.Candidate, error) {
	offered := lo.KeyBy(candidates, func(c *coredisruption.Candidate) types.UID { return c.NodeClaim.UID })
	weights := lo.MapValues(offered, func(c *coredisruption.Candidate, _ types.UID) inventory.Weight { return weightOf(c) })
	units, err := s.Engine.Admit(ctx, removal.Bid{Method: selected.method, Offers: weights, Whole: need == whole})
	if err != nil || len(units) == 0 {
		return nil, err
	}
	s.announce(selected, units)
	// The turn that these units may begin is on record before a node is touched, so that it outlasts a restart.
	if selected.method.Cause() == decide.CauseDrifted && slices.ContainsFunc(units, func(u pack.Unit) bool { return u.Pool().Keys.Rollout.Paced() }) {
		if err := s.Records.StoreTurns(ctx); err != nil {
			log.FromContext(ctx).Error(err, "failed storing the rollout's turn")
		}
	}
	return lo.Map(pack.Nodes(units...), func(n *inventory.Node, _ int) *coredisruption.Candidate { return offered[n.Claim.UID] }), nil
}

var chosenFor = map[decide.Cause]string{
	decide.CauseEmpty: "Chosen for removal, as no pod needs the node", decide.CauseUnderutilized: "Chosen for consolidation", decide.CauseDrifted: "Chosen to be replaced for drift",
	decide.CauseAged: "Chosen to be replaced for its age", decide.CauseRequested: "Chosen to be replaced on request",
}

// announce says why the units were chosen, and not the others of the pass.
func (s *Set) announce(selected *pass, units []pack.Unit) {
	chosen := sets.New(inventory.UIDs(pack.Nodes(units...))...)
	passedOver := order.Sort(lo.Reject(pack.Nodes(selected.queue.Units...), func(n *inventory.Node, _ int) bool { return chosen.Has(n.Claim.UID) }), selected.order())
	why := map[types.UID]string{}
	for _, u := range units {
		for i, pick := range u {
			// A pool that uses no key gets no event that stock would not write.
			cause := selected.method.CauseFor(pick.Node)
			announced := u.Pool().Static() || u.Pool().Reorders() || cause != selected.method.Cause()
			if i > 0 && !announced {
				break
			}
			why[pick.Claim.UID] = fmt.Sprintf("%s. Its rank: %s", chosenFor[cause], pack.Explain(selected.order(), u, pick, passedOver))
			if announced {
				deletes.Announce(s.OwnRecorder, pick, why[pick.Claim.UID])
			}
		}
	}
	s.Engine.Report(removal.Chosen{Method: selected.method, Units: units, Why: why})
}
