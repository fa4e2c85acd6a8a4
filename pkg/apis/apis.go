// Package apis declares the names that users type and that tools may rely on: annotation keys, taints, conditions and
// event reasons. None of them changes between releases.
package apis

import coreapis "sigs.k8s.io/karpenter/pkg/apis"

// Annotations on a NodeClaim or a Node.
const (
	// DeprovisioningPriorityAnnotationKey holds an int32. Higher goes first, the default is 0, and the NodeClaim's
	// value wins over the Node's.
	DeprovisioningPriorityAnnotationKey = coreapis.Group + "/deprovisioning-priority"
)

// Event reasons.
const (
	// EventScaleDownSelected says why a node was chosen for removal.
	EventScaleDownSelected = "ScaleDownSelected"
	// EventInvalidAnnotation warns of a value that cannot be used.
	EventInvalidAnnotation = "InvalidAnnotation"
)
