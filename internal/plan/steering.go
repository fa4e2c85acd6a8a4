package plan

import (
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/order"
)

const (
	// A node is steered once it has been surplus for settleTime, and reopened once it has been needed for graceTime.
	// The taint is soft, so a pod that needs the room gets it meanwhile.
	settleTime = 10 * time.Second
	graceTime  = 20 * time.Second
	// coolTime keeps a pool from steering again right after it had to reopen a node.
	coolTime = time.Minute
	// maxMisses bounds the nodes that one pass tries in vain, in each pool.
	maxMisses = 4
)

// Fits reports whether the pods of the vacated nodes would all find room on the other nodes, not counting the shunned ones.
type Fits func(vacated, shunned []*inventory.Node) bool

// Steering decides which nodes are surplus. It remembers the recent past only so as not to flap: a new one merely waits
// before it changes anything.
type Steering struct {
	pools map[string]*poolMemory
}

type poolMemory struct {
	surplus, needed streak
	reopenedAt      time.Time
	// cursor skips the nodes that earlier passes tried in vain, so that they cannot hide the ones behind them.
	cursor int
}

// Keep adds the steered nodes that are still fit to be steered, without asking whether there is room for their pods.
func Keep(inv *inventory.Inventory, unwanted Unwanted) {
	for _, n := range inv.Nodes {
		if n.Admission == inventory.Steered && unwanted[n] == Wanted && steerable(n) &&
			(len(n.Completing) > 0 || quietFor(n, inv.Now) < *n.Pool.Spec.Disruption.ConsolidateAfter.Duration+patience) {
			unwanted[n] = Surplus
		}
	}
}

func steerable(n *inventory.Node) bool {
	if n.Pool == nil || !n.Pool.Consolidates() || n.Leaving() || !n.Initialized || n.DisabledBy != "" || heldByPod(n) {
		return false
	}
	return len(n.Movable) == 0 || n.Pool.Spec.Disruption.ConsolidationPolicy != v1.ConsolidationPolicyWhenEmpty
}

// Revise takes from the nodes that Keep has kept those that are needed again, or else adds those that are surplus. It
// reports whether a change is waiting for time to pass.
//
// All steered nodes are judged together. One by one, two nodes could each be surplus because of the other.
func (s *Steering) Revise(inv *inventory.Inventory, unwanted Unwanted, fits Fits) (pending bool) {
	memories := make(map[string]*poolMemory, len(inv.Pools))
	for name := range inv.Pools {
		memories[name] = lo.ValueOr(s.pools, name, &poolMemory{})
	}
	s.pools = memories

	var steered, closed []*inventory.Node
	for _, n := range inv.Nodes {
		if unwanted[n] == Surplus {
			steered = append(steered, n)
		} else if unwanted[n] != Wanted {
			closed = append(closed, n)
		}
	}
	var needed []*inventory.Node
	if len(steered) > 0 && !fits(steered, closed) {
		steered = byLoad(steered)
		kept, _ := grow(nil, steered, func(nodes []*inventory.Node) bool { return fits(nodes, closed) })
		needed = lo.Without(steered, kept...)
		slices.Reverse(needed)
	}
	// Empty nodes are about to go, and steering work onto them would keep them.
	shunned := slices.Concat(closed, lo.Filter(inv.Nodes, func(n *inventory.Node, _ int) bool {
		return unwanted[n] == Wanted && steerable(n) && n.Empty()
	}))
	for _, name := range slices.Sorted(maps.Keys(inv.Pools)) {
		pool, memory := inv.Pools[name], memories[name]
		reopen := lo.Filter(needed, func(n *inventory.Node, _ int) bool { return n.Pool == pool })
		for _, n := range memory.needed.confirm(reopen, inv.Now, graceTime) {
			delete(unwanted, n)
			memory.reopenedAt = inv.Now
		}
		cooling := inv.Now.Sub(memory.reopenedAt) < coolTime
		var surplus []*inventory.Node
		if len(needed) == 0 && !cooling {
			surplus = memory.search(steered, candidates(pool, unwanted), func(nodes []*inventory.Node) bool { return fits(nodes, shunned) })
			steered = append(steered, surplus...)
		}
		for _, n := range memory.surplus.confirm(surplus, inv.Now, settleTime) {
			unwanted[n] = Surplus
		}
		pending = pending || len(reopen)+len(surplus) > 0 || cooling
	}
	return pending
}

func candidates(pool *inventory.Pool, unwanted Unwanted) []*inventory.Node {
	return byLoad(lo.Filter(pool.Active, func(n *inventory.Node, _ int) bool {
		return unwanted[n] == Wanted && len(n.Completing) > 0 && len(n.Undrainable) == 0 && steerable(n)
	}))
}

func byLoad(nodes []*inventory.Node) []*inventory.Node {
	return lo.Map(order.Sort(nodes, order.ByLoad), func(pick order.Pick, _ int) *inventory.Node { return pick.Node })
}

// search finds the candidates that can join the steered nodes.
func (m *poolMemory) search(steered, candidates []*inventory.Node, fits func([]*inventory.Node) bool) []*inventory.Node {
	if m.cursor >= len(candidates) || m.cursor > 0 && fits(append(slices.Clip(steered), candidates[0])) {
		m.cursor = 0
	}
	found, tried := grow(steered, candidates[m.cursor:], fits)
	if len(found) == 0 {
		m.cursor += tried
	}
	return found
}

// grow returns the candidates that fit beside the base, taking them in order and passing over a few that do not.
func grow(base, candidates []*inventory.Node, fits func([]*inventory.Node) bool) (found []*inventory.Node, tried int) {
	for misses := 0; misses < maxMisses && tried < len(candidates); misses++ {
		rest := candidates[tried:]
		fitsUpTo := func(i int) bool { return fits(slices.Concat(base, found, rest[:i+1])) }
		run := 0
		if fitsUpTo(0) {
			run = 1 + sort.Search(len(rest)-1, func(i int) bool { return !fitsUpTo(i + 1) })
		}
		found = append(found, rest[:run]...)
		tried += run + 1
	}
	return found, tried
}
