// Package decide answers "may this node go, and if not, why?", once. It is pure. The code that removes nodes, the code
// that taints them and the code that explains them all read its answer. designs/glossary.md defines the terms.
package decide

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/steering"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Cause is why Karpenter wants a node gone.
type Cause string

// The causes. The last four are only ever found on a node whose removal has begun, or that a pause keeps from expiry.
const (
	CauseNone       Cause = ""
	CauseScaledDown Cause = "ScaledDown"
	CauseDrifted    Cause = "Drifted"
	// CauseAged and CauseRequested are for replace-after and replace. Drift carries them out, under its budgets.
	CauseAged          Cause = "Aged"
	CauseRequested     Cause = "Requested"
	CauseEmpty         Cause = "Empty"
	CauseUnderutilized Cause = "Underutilized"
	CauseExpired       Cause = "Expired"
	CauseUnhealthy     Cause = "Unhealthy"
	// CauseInterrupted is for a node that its provider has deleted on a notice from the cloud.
	CauseInterrupted Cause = inventory.InterruptedCause
	// CauseDeleted is for a deleted node that does not show who deleted it.
	CauseDeleted Cause = "Deleted"
)

// Step is what should be done with a unit now.
type Step string

// The steps, in the order in which a unit can pass through them.
const (
	// Keep leaves the unit alone.
	Keep Step = "Keep"
	// Steer sends new pods elsewhere if they fit there, and Close in any case.
	Steer Step = "Steer"
	Close Step = "Close"
	// Start begins the removal at its method's next chance.
	Start Step = "Start"
	// Prepare waits for replacements. The removal can still be abandoned.
	Prepare Step = "Prepare"
	// Finish waits for core to drain and terminate the node.
	Finish Step = "Finish"
)

// Method is a way in which a unit can leave. The values are bits, so that a rule can apply to several.
type Method int

// The methods that start removals, in the order in which they get their chances.
const (
	ByScaleDown Method = 1 << iota
	ByEmptiness
	ByStaticDrift
	ByDrift
	ByConsolidation
	// byReplicas is for a node of a static pool that has not chosen it.
	byReplicas
	// byDrain is for a node whose removal has begun.
	byDrain

	byPolicy    = ByEmptiness | ByConsolidation
	byAnyDrift  = ByStaticDrift | ByDrift
	byRated     = byAnyDrift | ByConsolidation
	byCore      = byPolicy | byAnyDrift
	byAnyStart  = ByScaleDown | byCore
	beforeDrain = byAnyStart | byReplicas
	always      = beforeDrain | byDrain
)

func (m Method) is(methods Method) bool { return m&methods != 0 }

// Cause is why a method that starts removals takes a node.
func (m Method) Cause() Cause {
	switch {
	case m == ByScaleDown:
		return CauseScaledDown
	case m == ByEmptiness:
		return CauseEmpty
	case m == ByConsolidation:
		return CauseUnderutilized
	case m.is(byAnyDrift):
		return CauseDrifted
	default:
		return CauseNone
	}
}

// budgetReason names the NodePool budget that one of core's methods uses. Core's reasons are spelled like the causes.
func (m Method) budgetReason() v1.DisruptionReason { return v1.DisruptionReason(m.Cause()) }

// Decision is the answer for one unit: a single node, or a whole group.
type Decision struct {
	Members []Member
	// Cause is CauseNone for a unit that is needed.
	Cause Cause
	Step  Step
	// Undecided means that the answer is up to core, which has not simulated the unit yet or is waiting for a launch.
	Undecided bool
}

// Member is a node of a unit, with the blockers that are reported on it.
type Member struct {
	Node     *inventory.Node
	Blockers []Blocker
}

// Blocked reports whether something keeps the unit's removal from starting, or from going on.
func (d Decision) Blocked() bool { return slices.ContainsFunc(d.Members, Member.blocked) }

func (m Member) blocked() bool {
	return slices.ContainsFunc(m.Blockers, func(b Blocker) bool { return !b.Advisory })
}

func (m Member) lasting() bool {
	return slices.ContainsFunc(m.Blockers, func(b Blocker) bool { return b.Lasting })
}

// Decisions is the answer for a cluster.
type Decisions struct {
	Inventory *inventory.Inventory
	// Units has each node in exactly one decision.
	Units []Decision
	// Taints are the nodes that should be steered or closed.
	Taints steering.Unwanted
	// Reservations is the room that is kept for groups.
	Reservations []*Reservation
	// Turns has the record that each pool's rollout should have, by the NodePool's UID. Nil stands for none.
	Turns map[types.UID]*marks.Turn
	// Unlaunched are the NodeClaims for whose launch core's disruption loop is waiting.
	Unlaunched []Object

	cycle *cycle
}
