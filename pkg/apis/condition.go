package apis

// ConditionTypeDisruptionBlocked is True, on a NodeClaim and its Node, while something keeps the node.
const ConditionTypeDisruptionBlocked = "DisruptionBlocked"

// ConditionTypeBlockerPrefix and a Reason make the type of a condition that a NodeClaim has for each reason that
// keeps it. Its lastTransitionTime is when that began.
const ConditionTypeBlockerPrefix = "blocker.karpenter.sh/"

// ConditionTypeScaledDown is True on a NodeClaim that its static pool has deleted to reach its replicas.
const ConditionTypeScaledDown = "ScaledDown"

// Reason is the reason of the DisruptionBlocked condition, and the reason label of the metrics.
type Reason string

// The reasons of a condition that is not True.
const (
	ReasonEligible     Reason = "Eligible"
	ReasonDisrupting   Reason = "Disrupting"
	ReasonNotEvaluated Reason = "NotEvaluated"
)

// The reasons for which a node stays. Where several apply, the condition has the first. docs/reasons.md
// explains each.
const (
	ReasonNotAutoscaled                Reason = "NotAutoscaled"
	ReasonInvalidConfiguration         Reason = "InvalidConfiguration"
	ReasonUnexpectedError              Reason = "UnexpectedError"
	ReasonScaleDownDisabledAnnotation  Reason = "ScaleDownDisabledAnnotation"
	ReasonDoNotDisruptPod              Reason = "DoNotDisruptPod"
	ReasonMultiplePodDisruptionBudgets Reason = "MultiplePodDisruptionBudgets"
	ReasonPodDisruptionBudget          Reason = "PodDisruptionBudget"
	ReasonAwaitingCompletion           Reason = "AwaitingCompletion"
	ReasonGroupTooLarge                Reason = "GroupTooLarge"
	ReasonAtomicScaleDownFailed        Reason = "AtomicScaleDownFailed"
	ReasonNotInitialized               Reason = "NotInitialized"
	ReasonNotUnreadyLongEnough         Reason = "NotUnreadyLongEnough"
	ReasonNodeLimitReached             Reason = "NodeLimitReached"
	ReasonScaleDownInProgress          Reason = "ScaleDownInProgress"
	ReasonNodeGroupMinSizeReached      Reason = "NodeGroupMinSizeReached"
	ReasonMinimalResourceLimitExceeded Reason = "MinimalResourceLimitExceeded"
	ReasonConsolidationDisabled        Reason = "ConsolidationDisabled"
	ReasonNotEmpty                     Reason = "NotEmpty"
	ReasonCapacityBuffer               Reason = "CapacityBuffer"
	ReasonNotUnneededLongEnough        Reason = "NotUnneededLongEnough"
	ReasonNominated                    Reason = "Nominated"
	ReasonBudgetExhausted              Reason = "BudgetExhausted"
	ReasonParallelismLimitReached      Reason = "ParallelismLimitReached"
	ReasonNoPlaceToMovePods            Reason = "NoPlaceToMovePods"
	ReasonNoCheaperReplacement         Reason = "NoCheaperReplacement"
	ReasonSavingsBelowThreshold        Reason = "SavingsBelowThreshold"
	ReasonDrainStuck                   Reason = "DrainStuck"
	ReasonAwaitingReplacement          Reason = "AwaitingReplacement"
	ReasonReplacementFailing           Reason = "ReplacementFailing"
)

// The names, after the prefix and a slash, of the Node annotations that --annotate-unremovable-nodes writes.
const (
	UnremovableReasonAnnotationName      = "scale-down-disabled-reason"
	UnremovableDescriptionAnnotationName = "scale-down-disabled-reason-description"
	UnremovableTimestampAnnotationName   = "scale-down-disabled-reason-timestamp"
)
