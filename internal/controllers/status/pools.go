package status

import (
	"context"

	opstatus "github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/refusal"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/locked"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// poolWriter keeps the conditions of the NodePools.
type poolWriter struct {
	kube     client.Client
	version  string
	refusals *refusal.Pauses
}

// write brings each pool's conditions up to date. It only logs errors, since one pool that cannot be written must not
// delay the others.
func (w *poolWriter) write(ctx context.Context, decisions *decide.Decisions, reports []explain.Report) {
	inv, blockers := decisions.Inventory, explain.PoolBlockers(decisions, reports)
	for _, pool := range inv.Pools {
		wanted := []metav1.Condition{blockedCondition(blockers[pool])}
		// Such deadlines are known only for as long as the pool lacks this condition.
		if !pool.DeadlinesUnrecorded {
			wanted = append(wanted, metav1.Condition{
				Type: apis.ConditionTypeScaleDownController, Status: metav1.ConditionTrue, Reason: string(apis.ReasonExtension), Message: w.version,
			})
		}
		conditions, changed := withConditions(pool, metav1.NewTime(inv.Now), wanted...)
		if !changed || !pool.DeletionTimestamp.IsZero() || w.refusals.Paused(pool.NodePool) {
			continue
		}
		// The patch replaces the whole list, so without the lock it could erase a condition of core's.
		nodePool, patch := pool.DeepCopy(), locked.Patch(pool.NodePool)
		nodePool.Status.Conditions = conditions
		err := client.IgnoreNotFound(w.kube.Status().Patch(ctx, nodePool, patch))
		if err != nil && !apierrors.IsConflict(err) && !w.refusals.Refused(ctx, nodePool, err) {
			log.FromContext(ctx).Error(err, "failed writing whether a pool's scale-down is blocked", "NodePool", pool.Name)
		}
	}
}

func blockedCondition(blockers []explain.PoolBlocker) metav1.Condition {
	if len(blockers) == 0 {
		return metav1.Condition{Type: apis.ConditionTypeScaleDownBlocked, Status: metav1.ConditionFalse, Reason: string(apis.ReasonNotBlocked)}
	}
	return metav1.Condition{Type: apis.ConditionTypeScaleDownBlocked, Status: metav1.ConditionTrue, Reason: string(blockers[0].Reason), Message: explain.PoolMessage(blockers)}
}

// withConditions returns the pool's conditions with the wanted ones set. operatorpkg's Set would also work out Ready
// anew. After an edit of the pool, that is Unknown until core has caught up, and core launches nothing for a pool that
// is not Ready.
func withConditions(pool *inventory.Pool, now metav1.Time, wanted ...metav1.Condition) (_ []opstatus.Condition, changed bool) {
	all := lo.Map(pool.Status.Conditions, func(c opstatus.Condition, _ int) metav1.Condition { return metav1.Condition(c) })
	for _, c := range wanted {
		c.ObservedGeneration, c.LastTransitionTime = pool.Generation, now
		changed = meta.SetStatusCondition(&all, c) || changed
	}
	return lo.Map(all, func(c metav1.Condition, _ int) opstatus.Condition { return opstatus.Condition(c) }), changed
}
