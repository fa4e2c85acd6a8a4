package apis

import coreapis "sigs.k8s.io/karpenter/pkg/apis"

// Annotations that ask for a surge: a pod gets a Ready successor on another node before it is evicted. They count only
// under --surge-before-evicting.
const (
	// SurgeAnnotationKey, on a Deployment's pod, takes "true", or "false" to overrule its NodePool.
	SurgeAnnotationKey = coreapis.Group + "/surge"
	// SurgeSingleReplicasAnnotationKey set to "true" on a NodePool asks the same for every Deployment with one replica.
	SurgeSingleReplicasAnnotationKey = coreapis.Group + "/surge-single-replicas"
	// MaxSurgeWaitAnnotationKey, on a NodePool, holds how long a node waits for a successor. The default is 5m.
	MaxSurgeWaitAnnotationKey = coreapis.Group + "/max-surge-wait"
)

// The reasons for which a surge keeps a node.
const (
	ReasonAwaitingSuccessor Reason = "AwaitingSuccessor"
	ReasonSurgeUndone       Reason = "SurgeUndone"
)

// Event reasons of a surge. The events are on the Deployment, or on the pod where it has none.
const (
	EventSurgeStarted   = "SurgeStarted"
	EventSurgeSucceeded = "SurgeSucceeded"
	EventSurgeUndone    = "SurgeUndone"
	EventSurgeRefused   = "SurgeRefused"
)
