package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/decide/scaledown"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// PoolBlocker is one thing that keeps a whole pool from the size that it should have.
type PoolBlocker struct {
	Reason  apis.Reason
	Message string
}

// OwnsPoolCondition reports whether the extension writes a NodePool's conditions of that type.
func OwnsPoolCondition(conditionType string) bool {
	return conditionType == apis.ConditionTypeScaleDownBlocked || conditionType == apis.ConditionTypeScaleDownController
}

// PoolBlockers returns the blockers of each pool that has any. It needs the reports of all nodes.
func PoolBlockers(decisions *decide.Decisions, reports []Report) map[*inventory.Pool][]PoolBlocker {
	inv := decisions.Inventory
	stuck := lo.Filter(reports, func(r Report, _ int) bool {
		return r.Node.Deleting && len(r.Blockers) > 0 && inv.Now.Sub(r.Node.LeavingSince) >= decide.StuckAfter
	})
	slices.SortFunc(stuck, func(a, b Report) int { return cmp.Compare(a.Node.Name(), b.Node.Name()) })
	capStuck := inv.Cap > 0 && len(stuck) > 0 && lo.Every(lo.Map(stuck, func(r Report, _ int) *inventory.Node { return r.Node }), inv.Removals())
	byPool := lo.GroupBy(reports, func(r Report) *inventory.Pool { return r.Node.Pool })
	blockers := map[*inventory.Pool][]PoolBlocker{}
	for _, pool := range inv.Pools {
		found := blockedByKeys(pool, byPool[pool])
		if blocker, blocked := NotRecovering(decisions, pool); blocked {
			found = append(found, blocker)
		}
		// An unmodified Karpenter deletes its surplus at once.
		if pool.Surplus() > 0 && !inv.Keys.Stock {
			if pool.Pause != nil {
				found = append(found, poolBlocker(tooLarge(pool, len(pool.Active))+". ", decide.PauseBlocker(*pool.Pause)))
			}
			if blocker, blocked := AboveReplicas(pool, scaledown.For(pool)); blocked {
				found = append(found, blocker)
			}
		}
		found = append(found, blockedByDrains(pool, stuck)...)
		if capStuck {
			found = append(found, blockedByCap(pool, byPool[pool])...)
		}
		if len(found) > 0 {
			blockers[pool] = found
		}
	}
	return blockers
}

// NotRecovering returns the blocker of a pool whose rollout has long been waiting for its recovery.
func NotRecovering(decisions *decide.Decisions, pool *inventory.Pool) (_ PoolBlocker, blocked bool) {
	r := decisions.RecoveryOf(pool)
	if r == nil || decisions.Inventory.Now.Sub(r.Since) < decide.RecoveryPatience {
		return PoolBlocker{}, false
	}
	return poolBlocker("", r.Blocker), true
}

func poolBlocker(lead string, b decide.Blocker) PoolBlocker {
	return PoolBlocker{Reason: b.Reason, Message: lead + strings.TrimSuffix(Sentence(b), ".")}
}

// PoolMessage joins the blockers for a condition.
func PoolMessage(blockers []PoolBlocker) string {
	return cut(strings.Join(lo.Map(blockers, func(b PoolBlocker, _ int) string { return b.Message + "." }), " "), maxMessageBytes)
}

// BadKey returns the sentence for an unusable key of a pool.
func BadKey(pool *inventory.Pool, problem keys.Problem) string {
	return words.Printable(fmt.Sprintf("On NodePool %s, %s", pool.Name, problem))
}

// blockedByKeys counts the keys that would keep any node that the pool gets, and the others only while they keep one.
func blockedByKeys(pool *inventory.Pool, reports []Report) []PoolBlocker {
	return lo.FilterMap(pool.Keys.Problems, func(problem keys.Problem, _ int) (PoolBlocker, bool) {
		blocker := PoolBlocker{Reason: apis.ReasonInvalidConfiguration, Message: BadKey(pool, problem)}
		switch problem.Key {
		case apis.AtomicScaleDownAnnotationKey, apis.AtomicGroupLabelAnnotationKey, apis.RolloutDomainLabelAnnotationKey, apis.RolloutPauseAnnotationKey:
			return blocker, true
		case apis.MinNodesAnnotationKey, apis.MinResourcesAnnotationKey:
			return blocker, !pool.Static()
		}
		return blocker, slices.ContainsFunc(reports, func(r Report) bool {
			return slices.ContainsFunc(r.Blockers, func(b decide.Blocker) bool { return b.Reason == blocker.Reason && b.Brief == problem.Key })
		})
	})
}

// AboveReplicas says why a static pool's plan leaves it above its replicas for now, if it does.
func AboveReplicas(pool *inventory.Pool, plan scaledown.Plan) (_ PoolBlocker, blocked bool) {
	// A node that is named stays surplus when another is lost.
	if int64(len(pool.Active)) <= *pool.Spec.Replicas {
		return PoolBlocker{}, false
	}
	var causes []string
	var reason apis.Reason
	if waiting := pack.Size(plan.Waiting()...); waiting > 0 {
		reason, causes = apis.ReasonAwaitingCompletion, []string{fmt.Sprintf("%d must wait for on-completion pods", waiting)}
	}
	if protected := pack.Nodes(plan.Protected()...); len(protected) > 0 {
		reason = apis.ReasonDoNotDisruptPod
		if slices.ContainsFunc(protected, (*inventory.Node).DoNotDisrupt) {
			reason = apis.ReasonScaleDownDisabledAnnotation
		}
		causes = append(causes, fmt.Sprintf("%d that %s must wait for do-not-disrupt", len(protected), asker(protected)))
	}
	ends := fmt.Sprintf("%d or more", len(pool.Active))
	switch {
	case pack.Size(plan.Remove...) >= pool.Surplus():
	case pool.Keys.GroupsUnknown:
		reason, causes = apis.ReasonInvalidConfiguration, append(causes, "a key for its groups is unusable")
	case slices.ContainsFunc(pool.Active, (*inventory.Node).MarkUnusable):
		reason, causes = apis.ReasonInvalidConfiguration, append(causes, "a node's "+apis.RemoveAnnotationKey+" is unusable")
	default:
		cause := "no more whole groups fit the difference and the cap"
		if kept, found := lo.Find(plan.Keep, func(pick order.Pick) bool { return pick.MarkedBy != nil && pick.Group != nil }); found {
			cause = fmt.Sprintf("group %s, which %s has marked, does not fit the difference and the cap", kept.Group.Name, apis.RemoveAnnotationKey)
		}
		reason, causes = apis.ReasonNoWholeGroupFits, append(causes, cause)
		if lower, ok := scaledown.ReachableReplicas(pool); ok {
			ends += fmt.Sprintf(", or to %d", lower)
		}
	}
	return PoolBlocker{Reason: reason, Message: fmt.Sprintf("%s, because %s. Drift and repair are paused for this pool meanwhile; to end that now, set replicas to %s",
		tooLarge(pool, len(pool.Active)), strings.Join(causes, " and "), ends)}, len(causes) > 0
}

// asker says what has singled the nodes out.
func asker(nodes []*inventory.Node) string {
	if lo.EveryBy(nodes, func(n *inventory.Node) bool { return n.MarkedBy != nil || n.NamedByKey() }) {
		return apis.RemoveAnnotationKey + " has marked"
	}
	return "remove named"
}

func tooLarge(pool *inventory.Pool, nodes int) string {
	return fmt.Sprintf("NodePool %s has %s for %d replicas", pool.Name, words.Count(nodes, "node"), *pool.Spec.Replicas)
}

func blockedByDrains(pool *inventory.Pool, stuck []Report) []PoolBlocker {
	own := lo.Filter(stuck, func(r Report, _ int) bool { return r.Node.Pool == pool })
	if !pool.Static() || len(own) == 0 || int64(len(pool.Nodes)) <= *pool.Spec.Replicas {
		return nil
	}
	first := own[0]
	return []PoolBlocker{{Reason: first.Reason, Message: fmt.Sprintf("%s, because the drain of %s%s is held up. %s",
		tooLarge(pool, len(pool.Nodes)), first.Node.Name(), words.More(len(own)-1), strings.TrimSuffix(Sentence(first.Blockers[0]), "."))}}
}

// blockedByCap reports a scale-down that waits for the cap. It is called only where all users of the cap are stuck:
// while any of them moves, the pool is merely waiting.
func blockedByCap(pool *inventory.Pool, reports []Report) []PoolBlocker {
	for _, r := range reports {
		b, waits := lo.Find(r.Blockers, func(b decide.Blocker) bool { return b.Reason == apis.ReasonParallelismLimitReached })
		if waits && r.Cause == decide.CauseScaledDown {
			return []PoolBlocker{{Reason: b.Reason, Message: fmt.Sprintf("%s. %s", tooLarge(pool, len(pool.Active)), strings.TrimSuffix(Sentence(b), "."))}}
		}
	}
	return nil
}
