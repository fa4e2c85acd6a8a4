package blockers

import (
	"slices"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Kind describes a reason.
type Kind struct {
	Reason apis.Reason
	// Needed means that the pool's size, its policy or the simulation keeps the node. Nothing is wrong with it.
	Needed bool
	// Inside means that only the running controller can tell: it takes core's memory or a simulation.
	Inside bool
	WayOut string
}

// Catalog has every reason for which a node stays, in order of precedence.
var Catalog = []Kind{
	{Reason: apis.ReasonNotAutoscaled, Needed: true, WayOut: "Remove the node with whatever created it."},
	{Reason: apis.ReasonInvalidConfiguration, WayOut: "Correct or remove the annotation on the NodePool."},
	{Reason: apis.ReasonUnexpectedError, Inside: true, WayOut: "Look for the error in the controller's log."},
	{Reason: apis.ReasonScaleDownDisabledAnnotation, WayOut: "Remove the annotation from the node."},
	{Reason: apis.ReasonDoNotDisruptPod, WayOut: "Wait for the pod, or remove its annotation. For a job, use safe-to-evict: on-completion instead."},
	{Reason: apis.ReasonMultiplePodDisruptionBudgets, WayOut: "Change the selectors so that only one PodDisruptionBudget matches each pod."},
	{Reason: apis.ReasonPodDisruptionBudget, WayOut: "Raise the workload's replicas, mend its unready pods, or relax the PodDisruptionBudget."},
	{Reason: apis.ReasonAwaitingCompletion, WayOut: "Wait for the pods, or delete them. max-completion-wait on the NodePool bounds the wait of a closed node."},
	{Reason: apis.ReasonGroupTooLarge, WayOut: "Raise the budget or the cap to the size of the group."},
	{Reason: apis.ReasonAtomicScaleDownFailed, WayOut: "Clear what keeps the other members."},
	{Reason: apis.ReasonNotInitialized, WayOut: "Wait. If it lasts, read the NodeClaim's Launched, Registered and Initialized conditions."},
	{Reason: apis.ReasonNotUnreadyLongEnough, Inside: true, WayOut: "Wait for repair, or delete the NodeClaim."},
	{Reason: apis.ReasonNodeLimitReached, WayOut: "Raise the NodePool's limits.nodes above its replicas."},
	{Reason: apis.ReasonScaleDownInProgress, WayOut: "Let the scale-down finish, or raise replicas to the number of nodes."},
	{Reason: apis.ReasonNodeGroupMinSizeReached, Needed: true, WayOut: "Lower the NodePool's replicas or min-nodes."},
	{Reason: apis.ReasonMinimalResourceLimitExceeded, Needed: true, WayOut: "Lower the NodePool's min-resources."},
	{Reason: apis.ReasonConsolidationDisabled, Needed: true, WayOut: "Give the NodePool's consolidateAfter a duration."},
	{Reason: apis.ReasonNotEmpty, Needed: true, WayOut: "Change the consolidationPolicy, or mark the pods skip-reschedule."},
	{Reason: apis.ReasonCapacityBuffer, Needed: true, Inside: true, WayOut: "Shrink the CapacityBuffer."},
	{Reason: apis.ReasonNotUnneededLongEnough, WayOut: "Wait, or shorten consolidateAfter. If short pods keep landing there, mark them skip-reschedule."},
	{Reason: apis.ReasonNominated, Inside: true, WayOut: "Wait for the pod to bind. If it never does, read its events."},
	{Reason: apis.ReasonBudgetExhausted, WayOut: "Raise the NodePool's budget, or deal with the nodes that use it up."},
	{Reason: apis.ReasonParallelismLimitReached, WayOut: "Raise --max-scale-down-parallelism, or deal with the nodes that use it up."},
	{Reason: apis.ReasonNoPlaceToMovePods, Needed: true, Inside: true, WayOut: "Loosen the pods' constraints, or the NodePools' requirements and limits."},
	{Reason: apis.ReasonNoCheaperReplacement, Needed: true, Inside: true, WayOut: "Allow smaller instance types, or lower the pods' requests."},
	{Reason: apis.ReasonSavingsBelowThreshold, Needed: true, Inside: true, WayOut: "Use WhenEmptyOrUnderutilized, or lower the pods' disruption-cost."},
}

func precedence(reason apis.Reason) int {
	return slices.IndexFunc(Catalog, func(k Kind) bool { return k.Reason == reason })
}

// KindOf looks a reason up. For one that is not in the catalog, only Reason is set.
func KindOf(reason apis.Reason) Kind {
	if i := precedence(reason); i >= 0 {
		return Catalog[i]
	}
	return Kind{Reason: reason}
}

// Needed reports whether nothing but the pool's size, its policy or the simulation keeps the node.
func (r Report) Needed() bool {
	return len(r.Blockers) > 0 && !slices.ContainsFunc(r.Blockers, func(b Blocker) bool { return !KindOf(b.Reason).Needed })
}
