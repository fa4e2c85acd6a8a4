package apis

import coreapis "sigs.k8s.io/karpenter/pkg/apis"

// Annotations that ask for a node's replacement, or pace it.
const (
	// ReplaceAnnotationKey set to "true" on a NodeClaim or a Node has the node replaced as a drifted one is. It also
	// takes ReplaceNow.
	ReplaceAnnotationKey = coreapis.Group + "/replace"
	// ReplaceAfterAnnotationKey, on a NodePool, does the same for the nodes that are older than a duration, or that were
	// created before an RFC 3339 time.
	ReplaceAfterAnnotationKey = coreapis.Group + "/replace-after"
	// RolloutDomainLabelAnnotationKey, on a NodePool, holds a label key. Nodes are replaced one value of it at a time.
	RolloutDomainLabelAnnotationKey = coreapis.Group + "/rollout-domain-label"
	// RolloutPauseAnnotationKey, on a NodePool, holds the wait between two domains or, without a label, after each
	// budget's worth of nodes.
	RolloutPauseAnnotationKey = coreapis.Group + "/rollout-pause"
	// DrainPastBusyPDBsAnnotationKey, on a NodePool, holds how long a PodDisruptionBudget may have been closed without
	// keeping a node's replacement from starting.
	DrainPastBusyPDBsAnnotationKey = coreapis.Group + "/drain-past-busy-pdbs"
	// OpensOnDrainAnnotationKey set to "true" on a PodDisruptionBudget says that it opens once a drain has begun, and so
	// should keep no replacement from starting.
	OpensOnDrainAnnotationKey = coreapis.Group + "/opens-on-drain"
)

// The reasons of core's Drifted condition on a NodeClaim that has not drifted, but is to be replaced all the same.
const (
	DriftReasonReplaceAfter     = "ReplaceAfter"
	DriftReasonReplaceRequested = "ReplaceRequested"
)

// The reasons for which a node waits in a rollout.
const (
	ReasonRolloutStuck        Reason = "RolloutStuck"
	ReasonRolloutPaused       Reason = "RolloutPaused"
	ReasonAwaitingRolloutTurn Reason = "AwaitingRolloutTurn"
)

// EventDomainLabelUnused warns that no node of a pool has the label that its rollout-domain-label names.
const EventDomainLabelUnused = "DomainLabelUnused"
