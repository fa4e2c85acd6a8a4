package decide

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Two kinds of unit pass a rollout's turns: one whose replace key says "now", and one on the way back from a bad turn. Each
// has a limit of its own in their place.

const waitForHurried WayOut = "Wait for the node that goes first; kubectl scaledown why NODE says what keeps it."

// findWayBack picks the drifted nodes that hold up the recovery.
func (r *recovery) findWayBack(pool *inventory.Pool, now time.Time) {
	hosts := sets.New(lo.Map(r.pods, func(pod *corev1.Pod, _ int) string { return pod.Spec.NodeName })...)
	// A pod without a node does not say which one has failed it, so it may be any that serves nothing. That waits
	// for a standstill, since every eviction leaves a pod without a node for a moment.
	homeless := (hosts.Has("") || len(r.lacking) > 0) && !r.turn.AwaitedSince.IsZero()
	unready := sets.New(r.nodes...)
	r.wayBack = sets.New[*inventory.Node]()
	overdue := !r.turn.AwaitedSince.IsZero() && now.Sub(r.turn.AwaitedSince) >= RecoveryPatience
	idle := func(n *inventory.Node) bool { return !slices.ContainsFunc(n.GroupMembers(), serves) }
	for _, n := range pool.Active {
		// Age would only bring the same image again.
		if !n.DriftedWithGroup() || n.DueWithGroup() == inventory.DueByAge || r.wayBack.Has(n) {
			continue
		}
		// A node from before the turn may have the bad image too. It may also be a good one, so it must have no Ready pod to lose.
		inTheWay := overdue && hosts.Has(n.Name()) && idle(n)
		if launchedIn(r.turn, n) {
			inTheWay = hosts.Has(n.Name()) || unready.Has(n) || homeless && idle(n)
		}
		if inTheWay {
			r.wayBack.Insert(n.GroupMembers()...)
		}
	}
}

// onWayBack reports whether the node is replaced first, because it holds up its rollout's recovery.
func (c *cycle) onWayBack(n *inventory.Node) bool {
	facts := c.pools[n.Pool]
	return facts != nil && facts.recovery != nil && facts.recovery.wayBack.Has(n)
}

func (s subject) passesTurns() bool { return s.cycle.passesTurns(s.Node) }

func (c *cycle) passesTurns(n *inventory.Node) bool { return n.ReplaceNow() || c.onWayBack(n) }

// hurried is also true of a deleted node whose group had the key, which it has left by then.
func (c *cycle) hurried(n *inventory.Node) bool {
	return n.ReplaceNow() || c.observed.Nodes[n.Claim.UID].Hurried
}

// hurry has a pool's nodes that are replaced "now" and have begun: those that are going, and those that wait closed.
type hurry struct{ going, closed []Object }

func (c *cycle) hurryOf(pool *inventory.Pool) hurry {
	all := lo.Filter(pool.Nodes, func(n *inventory.Node, _ int) bool { return c.hurried(n) })
	going, staying := lo.FilterReject(all, func(n *inventory.Node, _ int) bool { return c.beingReplaced(n) })
	return hurry{going: nodeObjects(going), closed: nodeObjects(lo.Filter(staying, func(n *inventory.Node, _ int) bool {
		return n.TaintMode == inventory.Closed && !n.Leaving()
	}))}
}

// oneAtATime lets a node without jobs pass one that waits for its own, as a budget does.
func oneAtATime(s subject) []Blocker {
	if !s.ReplaceNow() || s.route.starting {
		return nil
	}
	h := s.cycle.pools[s.Pool].hurry
	ahead, closed := h.going, s.route.closed()
	if len(ahead) == 0 && !closed && slices.ContainsFunc(s.route.nodes, (*inventory.Node).Waiting) {
		ahead = h.closed
	}
	if len(ahead) == 0 {
		return nil
	}
	return []Blocker{{
		Reason: apis.ReasonAwaitingRolloutTurn, Brief: "after " + firstOf(ahead), Objects: ahead, WayOut: waitForHurried, Lasting: !closed,
		Sentence: []Clause{say("With %s=%s a NodePool replaces one node at a time, and is at ", apis.ReplaceAnnotationKey, apis.ReplaceNow).naming(ahead)},
	}}
}

// exempt takes the units that pass turns out of the drift budget's count, as far as they have a limit of their own.
//
// A bad turn fills the budget itself: with drains that wait for pods on the new nodes, and with new nodes that are NotReady.
// The way back is what would free those places, so it does not wait for them. A removal that is not stuck counts as usual,
// or a second change in a healthy turn would double the budget.
func (c *cycle) exempt(pool *inventory.Pool, b *budget) {
	exempted := lo.Filter(pool.Active, func(n *inventory.Node, _ int) bool {
		return lo.Ternary(b.Allowed == 0, n.ReplaceNow(), c.onWayBack(n))
	})
	if len(exempted) == 0 {
		return
	}
	b.prepaid = b.prepaid.Union(sets.New(exempted...))
	if b.Allowed == 0 {
		return
	}
	b.wayBackRoom = b.Allowed - lo.CountBy(b.UsedBy, func(n *inventory.Node) bool {
		going := n.Leaving() || c.observed.Starting[n.Claim.UID] != 0
		stuck := n.Leaving() && c.inv.Now.Sub(n.LeavingSince) >= StuckAfter
		return lo.Ternary(going, !stuck || launchedIn(c.pools[pool].recovery.turn, n), !c.onWayBack(n))
	})
}

// fitsWayBack reports whether so many more nodes may start on the pool's way back. A budget of 0 is for the usual count.
func (c *cycle) fitsWayBack(pool *inventory.Pool, nodes int) bool {
	b := c.budget(pool, ByDrift)
	return b.Allowed == 0 || nodes <= b.wayBackRoom
}
