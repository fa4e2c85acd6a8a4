package apis

// ReasonHeldByCompanion is for a do-not-disrupt of the companion's that has outlasted its purpose.
const ReasonHeldByCompanion Reason = "HeldByCompanion"

// Event reasons of the companion.
const (
	// EventKeyIgnored warns that a key does nothing beside an unmodified Karpenter, or without one of the companion's flags.
	EventKeyIgnored = "KeyIgnored"
	// EventCompanionStandingDown says that the companion has found the extension, and leaves the cluster to it.
	EventCompanionStandingDown = "CompanionStandingDown"
)
