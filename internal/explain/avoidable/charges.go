// Package avoidable works out what would be saved if a node's blockers were gone, and whom to charge for it. It is pure,
// and decides nothing: designs/cost.md has the reasons.
package avoidable

import (
	"slices"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// needs are the reasons that say that the node has a use, whatever else keeps it.
var needs = []apis.Reason{
	apis.ReasonNodeGroupMinSizeReached, apis.ReasonMinimalResourceLimitExceeded, apis.ReasonCapacityBuffer, apis.ReasonNotInitialized,
	apis.ReasonNoPlaceToMovePods, apis.ReasonNoCheaperReplacement,
}

// uncharged are the reasons that only repeat another node's, last for moments, or hold up a replacement that saves nothing.
var uncharged = []apis.Reason{
	apis.ReasonAtomicScaleDownFailed, apis.ReasonNominated, apis.ReasonNotUnreadyLongEnough, apis.ReasonAwaitingReplacement, apis.ReasonAwaitingSuccessor,
	apis.ReasonNodeLimitReached, apis.ReasonScaleDownInProgress, apis.ReasonRolloutStuck, apis.ReasonRolloutPaused, apis.ReasonAwaitingRolloutTurn,
	apis.ReasonAwaitingRecovery,
}

// Suspect is a node, or a whole group, that might be there only because of its blockers.
type Suspect struct {
	Nodes    []*inventory.Node
	Blockers []decide.Blocker
	// doomed means that it is to go whether or not that saves anything: it is draining, or its static pool has chosen it.
	doomed bool
}

// Suspects returns the units that might be there only because of their blockers. It needs the reports of all nodes.
func Suspects(reports []explain.Report) []Suspect {
	byNode := lo.KeyBy(reports, func(r explain.Report) *inventory.Node { return r.Node })
	var suspects []Suspect
	for _, r := range reports {
		n := r.Node
		members := lo.Ternary(n.Deleting, []*inventory.Node{n}, n.GroupMembers())
		doomed := n.Deleting || r.Cause == decide.CauseScaledDown
		if n.Pool == nil || members[0] != n || !doomed && (n.Pool.Static() || slices.ContainsFunc(members, (*inventory.Node).Leaving)) {
			continue
		}
		blockers := lo.FlatMap(members, func(member *inventory.Node, _ int) []decide.Blocker { return byNode[member].Blockers })
		if !doomed && slices.ContainsFunc(blockers, func(b decide.Blocker) bool { return slices.Contains(needs, b.Reason) }) {
			continue
		}
		if blockers = chargeable(blockers); len(blockers) > 0 {
			suspects = append(suspects, Suspect{Nodes: members, Blockers: blockers, doomed: doomed})
		}
	}
	return suspects
}

// chargeable keeps one of the blockers that every member of a group repeats, such as the pool's budget.
func chargeable(blockers []decide.Blocker) []decide.Blocker {
	return lo.UniqBy(lo.Reject(blockers, func(b decide.Blocker, _ int) bool { return slices.Contains(uncharged, b.Reason) }), func(b decide.Blocker) [2]string {
		if len(b.Objects) == 0 {
			return [2]string{string(b.Reason)}
		}
		return [2]string{string(b.Reason), culprits(b)[0].String()}
	})
}

// culprits returns a blocker's pods, since it is their owners who can act. Without any, it returns the blocker's first
// object.
func culprits(b decide.Blocker) []decide.Object {
	// The users of a limit can be as many as the pool has nodes, and are no pods.
	if b.Reason == apis.ReasonBudgetExhausted || b.Reason == apis.ReasonParallelismLimitReached {
		return lo.Slice(b.Objects, 0, 1)
	}
	return lo.CoalesceSliceOrEmpty(lo.Filter(b.Objects, func(o decide.Object, _ int) bool { return o.Kind == "Pod" }), lo.Slice(b.Objects, 0, 1))
}

// Charge is one object's share of a saving.
type Charge struct {
	Nodes   []*inventory.Node
	Pool    string
	Reason  apis.Reason
	Object  decide.Object
	PerHour float64
}

// Charges shares the figures on the NodeClaims equally among each node's present blockers, and each blocker's share
// among its pods. So a node costs nobody anything from the moment that it is free, however old its figure is.
func Charges(suspects []Suspect) []Charge {
	var charges []Charge
	for _, s := range suspects {
		total := lo.SumBy(s.Nodes, func(n *inventory.Node) float64 {
			cost, _ := marks.AvoidableCostOf(n.Claim)
			return lo.FromPtr(cost).PerHour
		})
		if total == 0 {
			continue
		}
		pool := s.Nodes[0].Pool
		for _, b := range s.Blockers {
			objects := lo.CoalesceSliceOrEmpty(culprits(b), []decide.Object{{Kind: "NodePool", Object: pool.NodePool}})
			for _, o := range objects {
				charges = append(charges, Charge{Nodes: s.Nodes, Pool: pool.Name, Reason: b.Reason, Object: o, PerHour: total / float64(len(s.Blockers)*len(objects))})
			}
		}
	}
	return charges
}
