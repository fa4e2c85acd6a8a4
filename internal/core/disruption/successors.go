package disruption

import (
	"context"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/operator/injection"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// A node that is launched in the place of a group's members names them, and stays out of the group while they do not go.
// Otherwise an abandoned exchange would leave a static pool with a group that can never shrink to its replicas.
// One that replaces a static node with surging pods names that too, so that it is the one to go if the surge is undone.

// maxPredecessors keeps the annotation small. One that stays is enough.
const maxPredecessors = 20

// markSuccessors marks the command's replacements, if it takes members of a group or such a node.
func markSuccessors(inv *inventory.Inventory, command coredisruption.Command) {
	taken := lo.KeyBy(command.Candidates, func(c *coredisruption.Candidate) types.UID { return c.NodeClaim.UID })
	members := lo.FilterMap(inv.Nodes, func(n *inventory.Node, _ int) (types.UID, bool) {
		surges := n.Pool != nil && n.Pool.Static() && len(n.Surges) > 0
		return n.Claim.UID, (n.Group != nil || surges) && taken[n.Claim.UID] != nil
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
	*executor
}

func (r repair) ComputeCommands(ctx context.Context, budgets map[string]int, candidates ...*coredisruption.Candidate) ([]coredisruption.Command, error) {
	inv, err := r.Source.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	commands, err := r.Method.ComputeCommands(ctx, budgets, candidates...)
	for _, command := range commands {
		markSuccessors(inv, command)
	}
	return commands, err
}

// Create passes the mark of a lost replacement on to the node that core's static provisioner launches for it. That
// happens at once, before the queue has seen the loss and abandoned the exchange.
func (g *Gate) Create(ctx context.Context, object client.Object, opts ...client.CreateOption) error {
	if claim, ok := object.(*v1.NodeClaim); ok && injection.GetControllerName(ctx) == core.StaticProvisioningName {
		if lost := g.predecessorsOfLost(ctx, claim.Labels[v1.NodePoolLabelKey]); lost.Len() > 0 {
			marks.SetUIDs(claim, marks.SuccessorOfAnnotationKey, lost)
		}
	}
	return g.Client.Create(ctx, object, opts...)
}

// predecessorsOfLost covers every exchange in the pool that has lost a replacement: a launch does not say which it is for.
func (g *Gate) predecessorsOfLost(ctx context.Context, pool string) sets.Set[types.UID] {
	lost := sets.New[types.UID]()
	for _, command := range commandsIn(g.queue) {
		for _, replacement := range command.Replacements {
			predecessors, claim := marks.UIDs(replacement, marks.SuccessorOfAnnotationKey), &v1.NodeClaim{}
			if predecessors.Len() == 0 || replacement.NodePoolName != pool {
				continue
			}
			if err := g.Client.Get(ctx, client.ObjectKey{Name: replacement.Name}, claim); apierrors.IsNotFound(err) || !claim.DeletionTimestamp.IsZero() {
				lost = lost.Union(predecessors)
			}
		}
	}
	return lost
}
