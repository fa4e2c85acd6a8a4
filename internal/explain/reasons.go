package explain

import (
	"slices"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Reasons has every reason for which a node stays. Where several apply, the condition has the first.
var Reasons = []apis.Reason{
	apis.ReasonNotAutoscaled,
	apis.ReasonInvalidConfiguration,
	apis.ReasonUnexpectedError,
	apis.ReasonPaused,
	apis.ReasonScaleDownDisabledAnnotation,
	apis.ReasonDoNotDisruptPod,
	// The pods that a bad turn has lost close their budgets, and loosening those would be the wrong cure.
	apis.ReasonAwaitingRecovery,
	apis.ReasonMultiplePodDisruptionBudgets,
	apis.ReasonPodDisruptionBudget,
	apis.ReasonAwaitingCompletion,
	apis.ReasonAwaitingSuccessor,
	apis.ReasonSurgeUndone,
	apis.ReasonGroupTooLarge,
	apis.ReasonAtomicScaleDownFailed,
	apis.ReasonNotInitialized,
	apis.ReasonNotUnreadyLongEnough,
	apis.ReasonNodeLimitReached,
	apis.ReasonScaleDownInProgress,
	apis.ReasonNodeGroupMinSizeReached,
	apis.ReasonMinimalResourceLimitExceeded,
	apis.ReasonConsolidationDisabled,
	apis.ReasonNotEmpty,
	apis.ReasonCapacityBuffer,
	apis.ReasonNotUnneededLongEnough,
	apis.ReasonNominated,
	apis.ReasonRolloutStuck,
	apis.ReasonRolloutPaused,
	apis.ReasonOutsideWindow,
	apis.ReasonAwaitingRolloutTurn,
	apis.ReasonBudgetExhausted,
	apis.ReasonRateLimitReached,
	apis.ReasonParallelismLimitReached,
	apis.ReasonNoPlaceToMovePods,
	apis.ReasonNoCheaperReplacement,
	apis.ReasonSavingsBelowThreshold,
	apis.ReasonDrainStuck,
	apis.ReasonAwaitingReplacement,
	apis.ReasonReplacementFailing,
	apis.ReasonHeldByCompanion,
}

// precedence puts a reason of a later release last.
func precedence(reason apis.Reason) int {
	if i := slices.Index(Reasons, reason); i >= 0 {
		return i
	}
	return len(Reasons)
}
