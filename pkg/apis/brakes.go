package apis

import coreapis "sigs.k8s.io/karpenter/pkg/apis"

// Annotations on a NodePool that say when its nodes may go, and how fast.
const (
	// RolloutWindowAnnotationKey holds the times at which drift, age and requests may start, such as
	// "0 2 * * sat for 4h in Europe/Berlin". Several are separated by semicolons.
	RolloutWindowAnnotationKey = coreapis.Group + "/rollout-window"
	// ConsolidationWindowAnnotationKey holds the same for the consolidation of nodes that are not empty.
	ConsolidationWindowAnnotationKey = coreapis.Group + "/consolidation-window"
	// MaxRemovalRateAnnotationKey holds how many nodes with pods drift and consolidation may take in a span, such as "6/1h".
	MaxRemovalRateAnnotationKey = coreapis.Group + "/max-removal-rate"
)

// ReplaceNow is the value of ReplaceAnnotationKey that passes windows, turns, the rate and a budget of 0.
const ReplaceNow = "now"

// The reasons for which a brake keeps a node.
const (
	ReasonPaused           Reason = "Paused"
	ReasonOutsideWindow    Reason = "OutsideWindow"
	ReasonRateLimitReached Reason = "RateLimitReached"
	ReasonAwaitingRecovery Reason = "AwaitingRecovery"
)

// EventNotRecovering warns that a pool's rollout has long been waiting for pods or new nodes to become Ready.
const EventNotRecovering = "NotRecovering"
