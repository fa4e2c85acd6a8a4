// Package soak judges the recorded history of a cluster against the extension's promises. It is pure, and shares no
// logic with the controllers, so that a mistake of theirs is not repeated here.
//
// It knows what the soak uses and no more. Nothing is repaired or has a terminationGracePeriod; no user
// cordons a node or deletes a running job; budgets are whole numbers; a pause has an end, and a window names its zone; floors never change. Every pod but a DaemonSet's
// selects one pool, asks only for CPU and fits an empty node, and no ordinary pod has a priority. A pool's
// rollout-domain-label never changes, nor do its keys for surges. A Deployment's name is that of its PodDisruptionBudget
// and its pods' app label, and nothing but a rollout or an unready pod stands in the way of its surge.
package soak

import (
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Change is one write to a NodePool, a NodeClaim, a Node, a Pod, a DaemonSet, a Deployment, a PodDisruptionBudget, an
// Event, a NodeRemoval, a DisruptionPause or the leader's Lease.
type Change struct {
	// At is when the write was seen, which is never before it happened.
	At     time.Time
	Object client.Object
	// Gone means that the object has ceased to exist.
	Gone bool
}

// A write does not say who made it, so the soak annotates the NodeClaims that it creates or deletes itself.
const (
	// AddedAnnotationKey is on a NodeClaim that Karpenter did not create.
	AddedAnnotationKey = "example.com/added"
	// LostAnnotationKey is put on a NodeClaim just before someone other than Karpenter deletes it or its Node.
	LostAnnotationKey = "example.com/lost"
)

// Fault is a way to break a promise.
type Fault string

// The faults.
const (
	JobEvicted       Fault = "on-completion pod evicted"
	DeadlineBroken   Fault = "on-completion pod evicted before its deadline"
	GroupSplit       Fault = "group split"
	CapPassed        Fault = "cap passed"
	BudgetPassed     Fault = "budget passed"
	FloorPassed      Fault = "floor passed"
	NotEmpty         Fault = "node in use removed as empty"
	NeedlessLaunch   Fault = "launch beyond demand"
	ClosedEarly      Fault = "node closed before it was initialized"
	PodPending       Fault = "pod left pending"
	DaemonMissing    Fault = "DaemonSet pod missing"
	UnnamedNodeWent  Fault = "unnamed node removed"
	NamedNodeStays   Fault = "named node not removed"
	WrongSize        Fault = "static pool not at its size"
	TaintLeft        Fault = "taint or cordon left over"
	Unfinished       Fault = "work unfinished"
	EligibleStays    Fault = "Eligible node not removed"
	DrainUnexplained Fault = "drain stands still without a named cause"
	DomainsOverlap   Fault = "two domains in flight together"
	PauseCutShort    Fault = "rollout-pause cut short"
	PausePassed      Fault = "removal committed during a pause"
	DeadlineInPause  Fault = "deadline fallen during a pause"
	RatePassed       Fault = "max-removal-rate passed"
	WindowPassed     Fault = "removal begun outside its window"
	TurnNeverComes   Fault = "node waits for its turn behind nothing"
	PDBBroken        Fault = "PodDisruptionBudget broken"
	SurgeGap         Fault = "last Ready pod of a surging Deployment evicted"
	PodOrphaned      Fault = "pod orphaned by a surge"
	RecordMissing    Fault = "removal without a record"
	RecordRepeated   Fault = "removal recorded twice"
	RecordFalse      Fault = "record of a removal that has not happened"
	RecordUnfinished Fault = "record unfinished"
	WrongCause       Fault = "record with a wrong cause"
)

// Finding is one occurrence of a Fault.
type Finding struct {
	Fault  Fault
	Detail string
}

// Activity is something that must happen for a run to have put the promises to the test.
type Activity string

// The activities.
const (
	ScaledDown      Activity = "static scale-down"
	StaticDrift     Activity = "static drift"
	Drift           Activity = "drift"
	Emptiness       Activity = "emptiness"
	Consolidation   Activity = "consolidation"
	GroupRemoved    Activity = "group removed"
	NamedRemoved    Activity = "named node removed"
	NodeLost        Activity = "node lost"
	Expired         Activity = "node expired"
	ClosureWiped    Activity = "closed Node wiped"
	LaunchFailed    Activity = "launch failed"
	NodeNotReady    Activity = "node NotReady"
	PoolDeleted     Activity = "pool deleted"
	RemoveRequested Activity = "remove requested"
	JobSucceeded    Activity = "job succeeded"
	JobAwaited      Activity = "job awaited on a tainted node"
	DeadlineReached Activity = "job evicted after its deadline"
	DaemonOnClosed  Activity = "DaemonSet pod bound to a closed node"
	FollowerPlaced  Activity = "pod with an affinity bound to a node that was closed"
	CapReached      Activity = "cap reached"
	BudgetReached   Activity = "budget reached"
	FloorReached    Activity = "floor reached"
	RateReached     Activity = "rate reached"
	KeptByPause     Activity = "node kept by a pause"
	KeptByWindow    Activity = "node kept by a window"
	DrainStalled    Activity = "drain stood still for two minutes as DrainStuck"
	ParallelDrift   Activity = "drift begun while another's replacement boots"
	HandedBack      Activity = "released pod handed back"
	GapExcused      Activity = "gap in a surging Deployment excused"
)

// These activities are counted apart for static and dynamic pools.
const (
	Aged             Activity = "node replaced by age"
	Requested        Activity = "node replaced on request"
	TakenBack        Activity = "replacement given up with its request"
	TurnTaken        Activity = "replacement begun while another domain waits"
	PauseKept        Activity = "rollout-pause waited out"
	PastBusyPDB      Activity = "replacement begun past a busy PDB"
	PastOpensOnDrain Activity = "replacement begun past a PDB that opens on drain"
	PastSurgePDB     Activity = "replacement begun past a PDB that a surge opens"
	Surged           Activity = "released pod evicted beside a Ready successor"
)

// InStaticPool is the name under which Report.Seen has such an activity.
func (a Activity) InStaticPool() Activity { return a + " in a static pool" }

// InDynamicPool is the other name.
func (a Activity) InDynamicPool() Activity { return a + " in a dynamic pool" }

// Report is the verdict on a history.
type Report struct {
	// Violations are final: no later change makes up for one.
	Violations []Finding
	// Leftovers are wrong only if the history ends here.
	Leftovers []Finding
	// Eligible names the NodeClaims that say that nothing keeps them. Only a history that goes on can show whether that is true.
	Eligible []string
	// Unreplaced names the NodeClaims that are still to be replaced, and the NodePools that still have a record of a turn.
	Unreplaced []string
	Seen       map[Activity]int
	// Journal has a line for each step in the life of a NodeClaim, and for each violation.
	Journal []string
}
