package apis

import coreapis "sigs.k8s.io/karpenter/pkg/apis"

// Annotations of the companion, which runs beside an unmodified Karpenter. They are not for users to set.
const (
	// CompanionHoldAnnotationKey, on a Node or a Pod, says that its do-not-disrupt is the companion's. It holds JSON:
	// {} or, where the object had another value of do-not-disrupt before, such as {"replaced":"30m"}.
	CompanionHoldAnnotationKey = coreapis.Group + "/companion-hold"
	// CompanionProbeAnnotationKey is how the plugin asks whether the companion is running, which takes it off a NodePool
	// at once.
	CompanionProbeAnnotationKey = coreapis.Group + "/scaledown-companion-probe"
	// ControlProbeAnnotationKey is a probe that nothing answers. If it vanishes from a NodePool, so would any annotation.
	ControlProbeAnnotationKey = coreapis.Group + "/scaledown-control-probe"
)

// ReasonHeldByCompanion is for a do-not-disrupt of the companion's that has outlasted its purpose.
const ReasonHeldByCompanion Reason = "HeldByCompanion"

// Event reasons of the companion.
const (
	// EventKeyIgnored warns that a key does nothing beside an unmodified Karpenter, or without one of the companion's flags.
	EventKeyIgnored = "KeyIgnored"
	// EventCompanionStandingDown says that the companion has found the extension, and leaves the cluster to it.
	EventCompanionStandingDown = "CompanionStandingDown"
)
