package plan

import (
	"slices"
	"time"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/order"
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

// Closing returns the nodes that should take no new pods.
func Closing(inv *inventory.Inventory) Unwanted {
	closed := Unwanted{}
	for _, pool := range inv.Pools {
		if pool.Surplus() > 0 {
			for _, pick := range ForStatic(pool).Remove {
				if pick.Node.Node != nil && (pick.Waiting() || pick.Admission == inventory.Closed) {
					closed[pick.Node] = ScaledDown
				}
			}
		}
		closeDrifted(pool, inv.Now, closed)
	}
	return closed
}

// closeDrifted spends the pool's drift budget, which core does not charge for a node that is only waiting.
func closeDrifted(pool *inventory.Pool, now time.Time, closed Unwanted) {
	already, open := lo.FilterReject(
		lo.Filter(pool.Active, func(n *inventory.Node, _ int) bool { return closed[n] == Wanted && closableForDrift(n, now) }),
		func(n *inventory.Node, _ int) bool { return n.Admission == inventory.Closed },
	)
	if len(already)+len(open) == 0 {
		return
	}
	budget := pool.Budget(v1.DisruptionReasonDrifted)
	// Only a smaller budget reopens a node, not other use of it: reopening forfeits the time already waited.
	room := budget.Allowed
	for _, pick := range order.Sort(already, order.ByTimeDrifted) {
		if room > 0 {
			closed[pick.Node] = Drifted
			room--
		}
	}
	if pool.Surplus() > 0 {
		return // Core replaces nothing in this pool for now.
	}
	room -= lo.CountBy(budget.UsedBy, func(n *inventory.Node) bool { return closed[n] == Wanted })
	for _, pick := range lo.Slice(order.Sort(open, order.ByTimeDrifted), 0, max(0, room)) {
		closed[pick.Node] = Drifted
	}
}

func closableForDrift(n *inventory.Node, now time.Time) bool {
	// With a terminationGracePeriod, drift goes ahead in spite of protected pods.
	held := n.DisabledBy != "" || heldByPod(n) && n.Claim.Spec.TerminationGracePeriod == nil
	if !n.Drifted() || !n.Initialized || held {
		return false
	}
	return len(n.Completing) > 0 || n.Admission == inventory.Closed && quietFor(n, now) < patience
}

// heldByPod reports a do-not-disrupt that waiting for completion would not end.
func heldByPod(n *inventory.Node) bool {
	return slices.ContainsFunc(n.Protections, func(p inventory.Protection) bool { return !p.Completing })
}

// quietFor is the time since a tainted node was tainted, or last saw a pod come or go.
func quietFor(n *inventory.Node, now time.Time) time.Duration {
	return now.Sub(lo.Latest(n.TaintedAt, n.Claim.Status.LastPodEventTime.Time))
}
