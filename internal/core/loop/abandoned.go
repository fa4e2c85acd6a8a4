package loop

import (
	"context"
	"fmt"
	"slices"

	"github.com/awslabs/operatorpkg/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// clearAbandonedRepairs takes DisruptionReason off uninitialized NodeClaims that no command holds. Repair can set it
// there, but core's ClearNodeClaimsCondition skips them, and we would count such a node as leaving for ever. It runs
// between passes, when no command is half started.
func (l *Loop) clearAbandonedRepairs(ctx context.Context) error {
	var stale []*v1.NodeClaim
	for n := range l.parts.Cluster.Nodes() {
		if n.NodeClaim == nil || n.Initialized() || n.MarkedForDeletion() || inventory.IsTrue(n.NodeClaim, core.Rebooting) {
			continue
		}
		if inventory.IsTrue(n.NodeClaim, v1.ConditionTypeDisruptionReason) {
			stale = append(stale, n.NodeClaim.DeepCopy())
		}
	}
	for _, claim := range stale {
		if l.parts.Queue.HasAny(claim.Status.ProviderID) {
			continue
		}
		cleared := claim.DeepCopy()
		cleared.Status.Conditions = slices.DeleteFunc(cleared.Status.Conditions, func(c status.Condition) bool { return c.Type == v1.ConditionTypeDisruptionReason })
		err := l.parts.View.Status().Patch(ctx, cleared, client.MergeFromWithOptions(claim, client.MergeFromWithOptimisticLock{}))
		if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return fmt.Errorf("clearing the abandoned repair of nodeclaim %s, %w", claim.Name, err)
		}
	}
	return nil
}
