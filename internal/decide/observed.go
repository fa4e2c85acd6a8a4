package decide

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Observed is what the running controller knows beyond the API objects. The zero value knows nothing.
type Observed struct {
	// Nodes is keyed by the NodeClaim's UID.
	Nodes map[types.UID]ObservedNode
	// Starting has the method that has chosen each NodeClaim which the inventory does not show as leaving yet.
	Starting map[types.UID]Method
	Failures map[PoolMethod]Failure
	// Turns are those of the last decision. A pool without an entry goes by its record.
	Turns map[types.UID]*marks.Turn
	// TurnErrors has the API server's answer for each pool whose turn cannot be stored or read, by the pool's UID.
	TurnErrors map[types.UID]string
	// RateErrors is the same for the records that count towards a rate. RatesLostAt has when those were found missing.
	RateErrors  map[types.UID]string
	RatesLostAt map[types.UID]time.Time
	// Replicas has what workloads have lately been read to ask for, by their UID. ReplicasError is why that has failed.
	Replicas      map[types.UID]int
	ReplicasError string
	// Reserves means that room may be reserved for groups, under every limit but those in OutOfTime.
	Reserves  bool
	OutOfTime sets.Set[Limit]
}

// ObservedNode is that knowledge for one node.
type ObservedNode struct {
	// Nominated means that core's provisioner counts on the node's room, for NominatedPods if those are known.
	Nominated     bool
	NominatedPods []types.NamespacedName
	// Buffered means that the node holds room for a CapacityBuffer.
	Buffered bool
	// NoInstanceTypes means that core has lately passed over the node, because the provider offers its pool nothing.
	NoInstanceTypes bool
	// Unhealthy is the condition that repair is tolerating until RepairAt.
	Unhealthy corev1.NodeConditionType
	RepairAt  time.Time
	// Consolidation and Drift are what core answered when it was last asked to remove the node in that way.
	Consolidation, Drift Verdict
	// Replacements names the NodeClaims that must be ready before the node goes.
	Replacements []string
	// RemovedBy is the method that has chosen the node. It is zero for a removal that somebody else began.
	RemovedBy Method
	// Hurried means that it was chosen to be replaced "now".
	Hurried bool
	// Cause is that of the node's removal, if one is under way.
	Cause Cause
	// RecordError is the API server's answer to a write of the record without which the node may not be deleted.
	RecordError      string
	RecordErrorSince time.Time
	// LastJobAt is when the node was last seen with on-completion pods, or closed during a freeze.
	LastJobAt time.Time
	// Drain is how its removal is going, if that has begun.
	Drain Drain
	Surge ObservedSurge
	// PostponedSince is when the node began to wait for nothing but an obstacle to a surge that passes.
	PostponedSince time.Time
}

// ObservedSurge is about the attempt to surge that a node is part of.
type ObservedSurge struct {
	// Attempt and its Nodes are set for as long as it waits.
	Attempt surge.Attempt
	Nodes   []*inventory.Node
	// WaitedUntil is the last moment at which the attempt was waiting.
	WaitedUntil time.Time
}

// Finding is the outcome of a simulation.
type Finding int

// The findings.
const (
	NotAsked Finding = iota
	CanGo
	// SimulationFailed is for an error, which core logs.
	SimulationFailed

	// These four are for pods that found no place.
	OnlyBootingNodes
	PoolAtLimits
	NoMatchingNode
	NoPlaceUnknown

	// These are for pods that need a new node, which consolidation would not buy.
	NothingCheaper
	NeedsSeveralNodes
	PreferenceUnmet
	SpotToSpotOff
	TooFewSpotTypes
	TooFewForMinValues
	NotConsolidatable
	SavesTooLittle

	// NoStaticReplacement is for a static pool that cannot launch a node beside the ones that it has.
	NoStaticReplacement
	// NoReplacementForFloor is for a drifted node that a floor needs, in a pool that can launch no other.
	NoReplacementForFloor
	// BackedOff is for a pool in which core starts no drift for now, after failed replacements.
	BackedOff
)

// Verdict is core's answer about a unit. The zero value means that it has not been asked.
type Verdict struct {
	Finding Finding
	// Pods are those that the finding is about, sorted. Core names at most five, and Count counts them all; for
	// NeedsSeveralNodes it counts the nodes.
	Pods  []types.NamespacedName
	Count int
	// Booting names the NodeClaims that the pods would go to.
	Booting []string
	// ForFloor means that it is a floor, and no pod, that waits for those.
	ForFloor bool
	// NoOffering means that the pods may have no place only because the provider offers no machine for them now.
	NoOffering bool
	// Quote is core's own text for the cause.
	Quote string
	// Until is the end of a back-off.
	Until time.Time
}

// Keeps reports whether core has said no.
func (v Verdict) Keeps() bool { return v.Finding != NotAsked && v.Finding != CanGo }

// PoolMethod is one method's work on one NodePool.
type PoolMethod struct {
	Pool   string
	Method Method
}

// Failure says that the last replacement which a method launched for a pool came to nothing.
type Failure struct {
	// Error is the launch's, where it gave one.
	Error string
	// NextTry is the end of the back-off.
	NextTry time.Time
}
