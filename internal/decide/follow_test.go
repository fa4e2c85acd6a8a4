package decide_test

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// follow changes the world as the blockers of one node say, going only by their reasons and their objects. Those are
// the world's own objects, since an inventory copies none.
func (w *world) follow(name string, reports map[string]explain.Report) {
	r := reports[name]
	for _, b := range keptBy(r) {
		if b.Reason != apis.ReasonAtomicScaleDownFailed && b.Reason != apis.ReasonRolloutStuck {
			w.mendLimit(r.Node, b)
			w.mendPool(r.Node, b)
			w.mendNode(r.Node, b)
			continue
		}
		for _, member := range b.Objects {
			other := reports[member.GetName()]
			// A node that drift cannot replace may still go as empty or underused.
			goesOtherwise := b.Reason == apis.ReasonRolloutStuck && len(keptBy(other)) == 0 && other.Cause != decide.CauseDrifted
			if other.Node.Leaving() || goesOtherwise {
				w.terminate(other.Node.Name())
				continue
			}
			// Failing launches hold up a turn, though they let the node try again.
			for _, own := range lo.Ternary(b.Reason == apis.ReasonRolloutStuck, other.Blockers, keptBy(other)) {
				if b.Reason == apis.ReasonRolloutStuck {
					w.mendLimit(other.Node, own)
				}
				w.mendPool(other.Node, own)
				w.mendNode(other.Node, own)
			}
		}
	}
}

func objectsOfKind[T any](b decide.Blocker) []T {
	return lo.FilterMap(b.Objects, func(o decide.Object, _ int) (T, bool) {
		object, is := o.Object.(T)
		return object, is
	})
}

func (w *world) terminate(name string) {
	w.Machines = slices.DeleteFunc(w.Machines, func(m *Machine) bool { return m.Claim.Name == name })
}

func (w *world) finishStarting(name string) {
	m := w.machine(name)
	if m.Node == nil {
		*m = *NewMachine(m.Claim.Labels[v1.NodePoolLabelKey], name, Consolidatable)
	}
	m.Node.Labels[v1.NodeInitializedLabelKey] = "true"
}

func (w *world) mendNode(n *inventory.Node, b decide.Blocker) {
	switch b.Reason {
	case apis.ReasonScaleDownDisabledAnnotation, apis.ReasonDoNotDisruptPod:
		for _, o := range b.Objects {
			delete(o.GetAnnotations(), v1.DoNotDisruptAnnotationKey)
		}
	case apis.ReasonPodDisruptionBudget, apis.ReasonMultiplePodDisruptionBudgets:
		w.PDBs = lo.Without(w.PDBs, objectsOfKind[*policyv1.PodDisruptionBudget](b)...)
	case apis.ReasonAwaitingCompletion:
		for _, pod := range objectsOfKind[*corev1.Pod](b) {
			Finished(pod)
		}
	case apis.ReasonNotInitialized, apis.ReasonAwaitingReplacement:
		for _, o := range b.Objects {
			w.finishStarting(o.GetName())
		}
	case apis.ReasonNotUnneededLongEnough:
		Consolidatable(w.machine(n.Name()))
	case apis.ReasonNotUnreadyLongEnough:
		w.observe(n.Name(), func(o *decide.ObservedNode) { o.Unhealthy = "" })
	case apis.ReasonNominated:
		w.observe(n.Name(), func(o *decide.ObservedNode) { o.Nominated = false })
	case apis.ReasonCapacityBuffer:
		w.observe(n.Name(), func(o *decide.ObservedNode) { o.Buffered = false })
	case apis.ReasonNoPlaceToMovePods, apis.ReasonNoCheaperReplacement, apis.ReasonSavingsBelowThreshold:
		w.agreeOn(n)
	}
}

func (w *world) agreeOn(n *inventory.Node) {
	for _, member := range n.GroupMembers() {
		w.answer(member.Name(), coreAgrees)
	}
}

func (w *world) mendPool(n *inventory.Node, b decide.Blocker) {
	pool := n.Pool.NodePool
	switch b.Reason {
	case apis.ReasonInvalidConfiguration:
		delete(pool.Annotations, b.Brief)
	case apis.ReasonRolloutPaused:
		delete(pool.Annotations, apis.RolloutPauseAnnotationKey)
	case apis.ReasonPaused:
		w.Pauses.Items = lo.Reject(w.Pauses.Items, func(p *v1alpha1.DisruptionPause, _ int) bool { return inventory.PauseOf(p).Covers(pool.Name) })
	case apis.ReasonOutsideWindow:
		delete(pool.Annotations, lo.Ternary(strings.Contains(explain.Sentence(b), "rollout-window"), apis.RolloutWindowAnnotationKey, apis.ConsolidationWindowAnnotationKey))
	case apis.ReasonAwaitingRolloutTurn:
		if ahead := objectsOfKind[*corev1.Node](b); len(ahead) > 0 {
			w.terminate(ahead[0].Name)
			break
		}
		if isForMarks(b) {
			w.ageMarks(pool)
			break
		}
		delete(pool.Annotations, apis.RolloutPauseAnnotationKey)
		delete(pool.Annotations, apis.RolloutDomainLabelAnnotationKey)
	case apis.ReasonNodeLimitReached:
		pool.Spec.Limits = nil
	case apis.ReasonScaleDownInProgress:
		Replicas(len(n.Pool.Active))(pool)
	case apis.ReasonNodeGroupMinSizeReached:
		if delete(pool.Annotations, apis.MinNodesAnnotationKey); n.Pool.Static() {
			Replicas(0)(pool)
		}
	case apis.ReasonMinimalResourceLimitExceeded:
		delete(pool.Annotations, apis.MinResourcesAnnotationKey)
	case apis.ReasonConsolidationDisabled:
		ConsolidateAfter("0s")(pool)
	case apis.ReasonNotEmpty:
		Policy(v1.ConsolidationPolicyWhenEmptyOrUnderutilized)(pool)
	case apis.ReasonReplacementFailing:
		maps.DeleteFunc(w.observed.Failures, func(key decide.PoolMethod, _ decide.Failure) bool { return key.Pool == pool.Name })
	}
}

func isForMarks(b decide.Blocker) bool { return strings.Contains(b.Brief, "may drift too") }

// ageMarks lets the time pass in which core might mark more of the pool's nodes as drifted.
func (w *world) ageMarks(pool *v1.NodePool) {
	for _, m := range w.Machines {
		if mark := inventory.Condition(m.Claim, v1.ConditionTypeDrifted); mark != nil && m.Claim.Labels[v1.NodePoolLabelKey] == pool.Name {
			mark.LastTransitionTime.Time = mark.LastTransitionTime.Add(-time.Minute)
		}
	}
}

func (w *world) mendLimit(n *inventory.Node, b decide.Blocker) {
	if !slices.Contains([]apis.Reason{apis.ReasonGroupTooLarge, apis.ReasonBudgetExhausted, apis.ReasonParallelismLimitReached}, b.Reason) {
		return
	}
	budgets := &n.Pool.Spec.Disruption.Budgets
	users := lo.Reject(b.Objects, func(o decide.Object, _ int) bool { return o.Kind == "NodePool" })
	switch {
	case isForReservation(b):
		w.observed.Reserves = false
	case !b.Until.IsZero():
		*budgets = slices.DeleteFunc(*budgets, func(budget v1.Budget) bool { return budget.Schedule != nil })
	case len(users) > 0:
		for _, user := range users {
			w.giveBack(user.GetName())
		}
	case strings.Contains(b.Brief, "max-removal-rate"):
		Rate("100/1h")(n.Pool.NodePool)
	case strings.Contains(b.Brief, "budget"):
		Budget("100")(n.Pool.NodePool)
	default:
		w.Cap = len(n.GroupMembers())
	}
}

// giveBack ends a node's use of a limit: it finishes leaving, or else recovers.
func (w *world) giveBack(name string) {
	switch m := w.machine(name); {
	case m == nil:
	case m.Claim.DeletionTimestamp != nil || inventory.IsTrue(m.Claim, v1.ConditionTypeDisruptionReason):
		w.terminate(name)
	default:
		m.Node.Status.Conditions[0].Status = corev1.ConditionTrue
	}
}
