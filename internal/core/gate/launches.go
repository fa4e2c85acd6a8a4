package gate

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/operator/injection"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/core/commands"
)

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
	for _, command := range commands.In(g.queue) {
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
