package surge

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// This file says which surges may not run at the same time.

const (
	// quotaWords are in the API server's refusal of a pod for which a ResourceQuota has no room.
	quotaWords = "exceeded quota"
	// landingTime is how long a successor is given to be made and bound. One that takes longer holds up no other.
	landingTime = 10 * time.Second
)

// inTurn completes the plan of an attempt that waits. Where a quota has room for fewer successors, a served pod goes at
// once, to make room for the next. So does one whose successor has opened a budget for another workload's pods.
func (a Attempt) inTurn(plan Plan, nodes []*inventory.Node) Plan {
	plan.Quotas = maps.Clone(a.Quotas)
	// taken counts the pods that have been released for a successor which has not been made yet.
	taken := map[string]int{}
	surges := lo.FlatMap(nodes, func(n *inventory.Node, _ int) []*inventory.Surge { return n.Surges })
	for _, s := range surges {
		switch {
		case s.State != inventory.SurgeWaiting || s.Successor != nil:
		case s.Overlaps > 0 && strings.Contains(s.RefusedCreate(), quotaWords):
			plan.Quotas = lo.Assign(plan.Quotas, map[string]int{s.Pod.Namespace: s.Overlaps})
			plan.Requeue = append(plan.Requeue, s)
		default:
			taken[s.Pod.Namespace]++
		}
	}
	plan.Release, plan.Queued = lo.FilterReject(plan.Release, func(s *inventory.Surge, _ int) bool {
		taken[s.Pod.Namespace]++
		room, limited := plan.Quotas[s.Pod.Namespace]
		return !limited || s.Overlaps+taken[s.Pod.Namespace] <= room
	})
	plan.Evict = lo.Filter(surges, func(s *inventory.Surge, _ int) bool {
		return s.State == inventory.SurgeServed && !a.Draining && (s.SharesBudget || lo.HasKey(plan.Quotas, s.Pod.Namespace))
	})
	return plan
}

// Releases divides up the pods that all attempts would release in one pass. A successor that finds no room preempts
// if it can, and any other successor may take its room. So those that could preempt go one ReplicaSet at a time, each
// after a simulation, and only while no other is on its way to a node.
type Releases struct {
	// Careful has the pods whose successors need room first, by ReplicaSet, the largest first.
	Careful [][]*inventory.Surge
	// Plain are released only in a pass in which none of those is.
	Plain []*inventory.Surge
	// Queued wait for a successor to land.
	Queued []*inventory.Surge
}

// Divide returns the Releases for these pods.
func Divide(inv *inventory.Inventory, due []*inventory.Surge) Releases {
	if len(due) == 0 {
		return Releases{}
	}
	lowest := inv.LowestPriority()
	needsRoom := func(s *inventory.Surge) bool { return inventory.CouldPreempt(s.Pod, lowest) || awaitsOwnNode(s) }
	landing := lo.FlatMap(inv.Nodes, func(n *inventory.Node, _ int) []*inventory.Surge {
		return lo.Filter(n.SurgesIn(inventory.SurgeWaiting), func(s *inventory.Surge, _ int) bool {
			return lo.FromPtr(s.Successor).Spec.NodeName == "" && inv.Now.Sub(s.Record.Since) < landingTime
		})
	})
	careful, plain := lo.FilterReject(due, func(s *inventory.Surge, _ int) bool { return needsRoom(s) })
	if slices.ContainsFunc(landing, needsRoom) || len(landing) > 0 && len(careful) > 0 {
		return Releases{Queued: due}
	}
	byOwner := lo.PartitionBy(careful, func(s *inventory.Surge) types.UID { return s.ReplicaSet.UID })
	slices.SortStableFunc(byOwner, func(a, b []*inventory.Surge) int {
		return inventory.LargestFirst(inventory.AsPending(a[0].Pod), inventory.AsPending(b[0].Pod))
	})
	return Releases{Careful: byOwner, Plain: plain}
}

// awaitsOwnNode is for a drain, which begins before the node that core launches for the pod is there. Until then a hard
// spread by host name, in which the old pod still counts, would let the successor join another replica.
func awaitsOwnNode(s *inventory.Surge) bool {
	return s.Node.Deleting && s.Node.Pool != nil && !s.Node.Pool.Static() && inventory.SpreadsByHost(s.Pod)
}

// Apart leaves out the units that must not start together with an earlier one. A surge in a hard spread is judged as if
// no other node began to leave with its own.
func Apart(units []pack.Unit) []pack.Unit {
	var anyPlanned, anyInSpread bool
	return lo.Filter(units, func(u pack.Unit, _ int) bool {
		planned, inSpread := false, false
		for _, member := range u {
			for _, s := range member.Surges {
				planned, inSpread = planned || s.InSpread && s.State == inventory.SurgePlanned, inSpread || s.InSpread
			}
		}
		if planned && anyInSpread || inSpread && anyPlanned {
			return false
		}
		anyPlanned, anyInSpread = anyPlanned || planned, anyInSpread || inSpread
		return true
	})
}
