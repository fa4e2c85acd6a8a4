// Package order decides which node goes first. It is pure: the same entries give the same order, however they are listed.
package order

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Tier says how much removing a node would disturb. Lower goes first.
type Tier int

// The tiers, in order.
const (
	NotLaunched Tier = iota
	OutOfService
	Empty
	NeedsWaiting
	NeedsEvictions
	NeedsBoth
	CannotDrain
)

func (t Tier) String() string {
	return [...]string{
		NotLaunched:    "not launched",
		OutOfService:   "out of service",
		Empty:          "empty",
		NeedsWaiting:   "on-completion pods only",
		NeedsEvictions: "needs evictions",
		NeedsBoth:      "needs waiting and evictions",
		CannotDrain:    "cannot drain now",
	}[t]
}

// CanSetBack reports whether a PDB or a volume can put the node into the last tier. They, and its deadline, do not move
// a closed node with jobs: it would reopen in favour of another and forfeit its wait, and so on for ever.
func CanSetBack(n *inventory.Node) bool {
	return n.InService() && (n.TaintMode != inventory.Closed || len(n.Completing) == 0)
}

// TierOf returns the first tier that describes the node.
func TierOf(n *inventory.Node) Tier {
	switch {
	case !n.Launched:
		return NotLaunched
	// A start-up taint that never clears leaves a node Ready, and of no use.
	case !n.InService() || !n.Initialized && n.Empty():
		return OutOfService
	case (len(n.Undrainable) > 0 || n.LastFor != nil) && CanSetBack(n):
		return CannotDrain
	case len(n.Movable) > 0 && n.Waiting():
		return NeedsBoth
	case len(n.Movable) > 0:
		return NeedsEvictions
	// A job that ends by being deleted, as a CI runner does, must not set its closed node back either.
	case len(n.Completing) > 0 || len(n.Stopping) > 0 && n.TaintMode == inventory.Closed:
		return NeedsWaiting
	case len(n.Stopping) > 0 && n.Pool != nil && n.Pool.Static():
		// A drain would cut their grace period short. Core calls such a node of a dynamic pool empty, and so do we.
		return NeedsEvictions
	default:
		return Empty
	}
}

// Class has the three criteria that come first for every method of removal: protection, priority and tier.
type Class struct {
	// SingledOut comes before those, and only in a static scale-down. Under a cap, no other node may then go ahead of
	// one that an operator has asked for.
	SingledOut bool
	Protected  bool
	Priority   int32
	Tier       Tier
}

// classOf reads the class off an entry.
func classOf(n *inventory.Node) Class {
	return Class{Protected: n.Protected(), Priority: n.Priority, Tier: TierOf(n)}
}

// Compare puts the class that should go first, first.
func (c Class) Compare(other Class) int {
	return cmp.Or(
		falseFirst(other.SingledOut, c.SingledOut),
		falseFirst(c.Protected, other.Protected),
		cmp.Compare(other.Priority, c.Priority),
		cmp.Compare(c.Tier, other.Tier),
	)
}

// Rank is all that orders a node apart from its zone, its age and its name.
type Rank struct {
	Class
	// Closed puts a node that has begun to wait ahead of its equals, so that the choice does not wander.
	Closed bool
	// Drifted puts a node that would have to be replaced anyway ahead of its equals.
	Drifted bool
	// HasTurn puts a drifted node of the domain that is being replaced ahead of those of other domains.
	HasTurn bool
	// Requested puts a node that an operator wants replaced now ahead of those that have drifted for longer.
	Requested bool
	// Measure is the method's own criterion, which decides among otherwise equal nodes. Lower goes first.
	Measure float64
	// LastFor is the pod for whose volume the node ranks as CannotDrain, if any. It explains, and is not compared.
	LastFor *corev1.Pod
}

// Compare puts the rank that should go first, first.
func (r Rank) Compare(other Rank) int {
	return cmp.Or(
		r.Class.Compare(other.Class), falseFirst(other.Closed, r.Closed), falseFirst(other.Drifted, r.Drifted),
		falseFirst(other.HasTurn, r.HasTurn), falseFirst(other.Requested, r.Requested), cmp.Compare(r.Measure, other.Measure),
	)
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	default:
		return 1
	}
}
