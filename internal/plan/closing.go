package plan

import (
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/order"
	"github.com/karpenter-scaledown/scaledown/internal/pack"
)

// patience is how long a node keeps its taint after its jobs have ended and its removal was due. Lifting it at once
// would let the next job in first; keeping it for ever would waste a node that something else holds.
const patience = 10 * time.Minute

// Cause is why a node is wanted gone.
type Cause int

// The causes.
const (
	Wanted Cause = iota
	Surplus
	Drifted
	ScaledDown
)

// Admission is the taint that goes with the cause.
func (c Cause) Admission() inventory.Admission {
	return [...]inventory.Admission{
		Wanted: inventory.Open, Surplus: inventory.Steered, Drifted: inventory.Closed, ScaledDown: inventory.Closed,
	}[c]
}

// Unwanted holds the nodes that should carry the taint. Any other active node should not.
type Unwanted map[*inventory.Node]Cause

func (u Unwanted) add(cause Cause, units ...pack.Unit) {
	for _, n := range pack.Nodes(units...) {
		u[n] = cause
	}
}

// Closing returns the nodes that should take no new pods.
func Closing(inv *inventory.Inventory) Unwanted {
	closed := Unwanted{}
	for _, pool := range inv.Pools {
		if pool.Surplus() > 0 {
			closed.add(ScaledDown, pack.Where(ForStatic(pool).Remove, func(n *inventory.Node) bool { return n.Waiting() || isClosed(n) })...)
		}
		if slices.ContainsFunc(pool.Active, (*inventory.Node).Drifted) {
			closeDrifted(pool, inv.Now, closed)
		}
	}
	// A node that is closed while it boots turns away the pods that it was launched for, and another is launched.
	maps.DeleteFunc(closed, func(n *inventory.Node, _ Cause) bool { return !n.Initialized && !isClosed(n) })
	return closed
}

// closeDrifted spends the pool's drift budget, which core does not charge for a node that is only waiting.
func closeDrifted(pool *inventory.Pool, now time.Time, closed Unwanted) {
	closable := lo.Filter(pool.Nodes, func(n *inventory.Node, _ int) bool {
		if n.Leaving() || !n.Initialized {
			// A member that is being repaired or rebooted only delays its closed group.
			return n.Group != nil && slices.ContainsFunc(n.Group.Members, isClosed)
		}
		return closed[n] == Wanted && driftCanTake(n)
	})
	frozen := pool.Frozen()
	units := lo.Filter(pack.Units(closable, order.ByTimeDrifted), func(u pack.Unit, _ int) bool {
		return u.Any((*inventory.Node).Drifted) && !pool.ExceedsCap(len(u)) && pool.CanReplace(len(u)) && u.Any(func(n *inventory.Node) bool {
			return len(n.Completing) > 0 || isClosed(n) && (frozen || now.Sub(n.QuietSince) < patience)
		})
	})
	already := pack.Where(units, isClosed)
	budget := pool.Budget(v1.DisruptionReasonDrifted)
	// Only a smaller budget reopens a node, not other use of it: reopening forfeits the time already waited. Nor does a
	// scheduled budget of 0, or a deadline that is longer than the time between two such windows would never come.
	kept := pack.Pick(already, pack.Limits{Cap: pack.Room{Free: pool.DriftBudgetBesideFreezes()}})
	closed.add(Drifted, kept...)
	if pool.Surplus() > 0 {
		return // Core replaces nothing in this pool for now.
	}
	room := pack.RoomOf(budget.Allowed, lo.Filter(budget.UsedBy, func(n *inventory.Node, _ int) bool { return closed[n] == Wanted }), now)
	room.Free -= pack.Size(kept...)
	limits := pack.Limits{Cap: pack.Unlimited, Budgets: map[*inventory.Pool]pack.Room{pool: room}}
	if room.Free >= 0 {
		limits.Prepaid = budget.Prepaid()
	}
	closed.add(Drifted, pack.Pick(pack.Without(units, already), limits)...)
}

func isClosed(n *inventory.Node) bool { return n.Admission == inventory.Closed }

// driftCanTake reports whether drift could take the node once its jobs have ended. With a terminationGracePeriod it
// goes ahead in spite of protected pods.
func driftCanTake(n *inventory.Node) bool {
	return n.DisabledBy == "" && (!heldByPod(n) || n.Claim.Spec.TerminationGracePeriod != nil)
}

// heldByPod reports a do-not-disrupt that waiting for completion would not end.
func heldByPod(n *inventory.Node) bool {
	return slices.ContainsFunc(n.Protections, func(p inventory.Protection) bool { return !p.Completing })
}
