package methods

import (
	"context"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// A node that is launched in the place of a group's members names them, and stays out of the group while they do not go.
// Otherwise an abandoned exchange would leave a static pool with a group that can never shrink to its replicas.
// One that replaces a static node with surging pods, or under brakes, names that too, so that it is the one to go if the
// removal is given up.

// maxPredecessors keeps the annotation small. One that stays is enough.
const maxPredecessors = 20

// markReplacements marks the command's replacements, if it takes members of a group or such a node.
func markReplacements(inv *inventory.Inventory, command coredisruption.Command) {
	taken := lo.KeyBy(command.Candidates, func(c *coredisruption.Candidate) types.UID { return c.NodeClaim.UID })
	members := lo.FilterMap(inv.Nodes, func(n *inventory.Node, _ int) (types.UID, bool) {
		undoable := n.Pool != nil && (n.Pool.Static() && len(n.Surges) > 0 || n.Pool.BrakedStatic())
		return n.Claim.UID, (n.Group != nil || undoable) && taken[n.Claim.UID] != nil
	})
	if len(members) == 0 {
		return
	}
	for _, replacement := range command.Replacements {
		marks.SetUIDs(replacement, marks.SuccessorOfAnnotationKey, sets.New(lo.Slice(members, 0, maxPredecessors)...))
	}
}

// repair decides as core does. It only marks its replacements.
type repair struct {
	coredisruption.Method
	*Set
}

func (r repair) ComputeCommands(ctx context.Context, budgets map[string]int, candidates ...*coredisruption.Candidate) ([]coredisruption.Command, error) {
	decisions, err := r.Engine.Decide(ctx)
	if err != nil {
		return nil, err
	}
	commands, err := r.Method.ComputeCommands(ctx, budgets, candidates...)
	for _, command := range commands {
		markReplacements(decisions.Inventory, command)
	}
	return commands, err
}
