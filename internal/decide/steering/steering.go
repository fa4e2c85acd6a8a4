package steering

import (
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

const (
	// The last surplus node of a pool is steered once it has been so for settleTime, since the next few jobs may need it.
	// A node is reopened once it has been needed for graceTime. The taint is soft, so a pod gets its room meanwhile.
	settleTime = 10 * time.Second
	graceTime  = 20 * time.Second
	// A node still counts as needed through a dip of under dipTime, such as that between a Job's pods and its next ones.
	// Otherwise too many nodes could stay steered, and share the pods that the open ones have no room for, so that none
	// of them runs empty.
	dipTime = 5 * time.Second
	// coolTime keeps a pool from steering again right after it had to reopen a node.
	coolTime = 20 * time.Second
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
	jobs            turnover
	// cursor skips the nodes that earlier passes tried in vain, so that they cannot hide the ones behind them.
	cursor int
}

func (m *poolMemory) cooling(now time.Time) bool { return now.Sub(m.reopenedAt) < coolTime }

// Keep adds the steered nodes that are still fit to be steered, without asking whether there is room for their pods.
func Keep(inv *inventory.Inventory, unwanted Unwanted, policy Prospects) {
	for _, pool := range inv.Pools {
		if slices.ContainsFunc(pool.Active, isSteered) {
			unwanted.add(Surplus, pack.Where(pack.Where(steerableUnits(pool, unwanted, policy), isSteered), func(n *inventory.Node) bool {
				return len(n.Completing) > 0 || isSteered(n) && inv.Now.Sub(policy.QuietSince(n)) < *pool.Spec.Disruption.ConsolidateAfter.Duration+keepTaintFor
			})...)
		}
	}
}

func isSteered(n *inventory.Node) bool { return n.TaintMode == inventory.Steered }

// steerableUnits returns, in no order, the units that are not yet unwanted and that the pool could give up.
func steerableUnits(pool *inventory.Pool, unwanted Unwanted, policy Prospects) []pack.Unit {
	return pack.Join(lo.FilterMap(pool.Active, func(n *inventory.Node, _ int) (order.Pick, bool) {
		return order.Pick{Node: n}, unwanted[n] == None && policy.CouldGo(n)
	}))
}

// Revise takes from the nodes that Keep has kept those that are needed again, or else adds those that are surplus. It
// reports whether a change is waiting for time to pass.
//
// All steered nodes are judged together. One by one, two nodes could each be surplus because of the other.
func (s *Steering) Revise(inv *inventory.Inventory, unwanted Unwanted, policy Prospects, fits Fits) (pending bool) {
	memories := make(map[string]*poolMemory, len(inv.Pools))
	for name, pool := range inv.Pools {
		memories[name] = lo.ValueOr(s.pools, name, &poolMemory{})
		memories[name].jobs.follow(pool, inv.Now)
	}
	s.pools = memories

	var closed, steeredNodes []*inventory.Node
	for _, n := range inv.Nodes {
		if unwanted[n] == Surplus {
			steeredNodes = append(steeredNodes, n)
		} else if unwanted[n] != None {
			closed = append(closed, n)
		}
	}
	steered := pack.Units(steeredNodes, order.ByLoad)
	var needed []pack.Unit
	if stillFit := within(fits, closed, nil); len(steered) > 0 && !stillFit(steered) {
		kept, _ := grow(nil, steered, stillFit)
		needed = pack.Without(steered, kept)
		slices.Reverse(needed)
	}
	neededIn := lo.GroupBy(needed, func(u pack.Unit) string { return u.Pool().Name })
	// Empty nodes are about to go, and steering work onto them would keep them.
	var idle []*inventory.Node
	working, estimate := map[string][]pack.Unit{}, NewEstimator(inv)
	for name, pool := range inv.Pools {
		units := steerableUnits(pool, unwanted, policy)
		empty := lo.Filter(units, func(u pack.Unit, _ int) bool { return u.All((*inventory.Node).Empty) })
		idle = append(idle, pack.Nodes(empty...)...)
		if !memories[name].cooling(inv.Now) && len(neededIn[name]) == 0 {
			emptied := justEmptied(pool, empty, steeredNodes, policy, inv.Now)
			// Without room elsewhere the next jobs would land there all the same, and the node would be reopened.
			if len(emptied) > 0 && estimate.hasRoom(memories[name].jobs.expected(), slices.Concat(closed, steeredNodes, pack.Nodes(empty...))) {
				unwanted.add(Surplus, emptied...)
			}
		}
		working[name] = lo.Filter(units, func(u pack.Unit, _ int) bool {
			return u.Any(func(n *inventory.Node) bool { return len(n.Completing) > 0 }) && u.All(func(n *inventory.Node) bool { return len(n.Guarded) == 0 })
		})
	}
	for _, name := range slices.Sorted(maps.Keys(inv.Pools)) {
		memory, reopen := memories[name], neededIn[name]
		for _, n := range pack.Nodes(memory.needed.confirm(reopen, inv.Now, graceTime, dipTime)...) {
			delete(unwanted, n)
			memory.reopenedAt = inv.Now
		}
		cooling := memory.cooling(inv.Now)
		var surplus []pack.Unit
		if len(needed) == 0 && !cooling {
			surplus = memory.search(steered, pack.Units(pack.Nodes(working[name]...), order.ByLoad), within(fits, closed, idle))
			steered = append(steered, surplus...)
		}
		sure := max(0, len(surplus)-1)
		unwanted.add(Surplus, slices.Concat(surplus[:sure], memory.surplus.confirm(surplus[sure:], inv.Now, settleTime, 0))...)
		pending = pending || len(reopen)+len(surplus) > 0 || cooling
	}
	return pending
}

// justEmptied returns those of a pool's empty units whose last job has ended a moment ago, while others still run. The
// scheduler prefers the emptiest node, so each would get the very next job.
func justEmptied(pool *inventory.Pool, empty []pack.Unit, steered []*inventory.Node, policy Prospects, now time.Time) []pack.Unit {
	recent := pack.Where(empty, func(n *inventory.Node) bool { return now.Sub(policy.LastJobAt(n)) < settleTime })
	if len(recent) == 0 || !slices.ContainsFunc(pool.Active, (*inventory.Node).Waiting) {
		return nil
	}
	going := lo.Filter(steered, func(n *inventory.Node, _ int) bool { return n.Pool == pool })
	return lo.Ternary(pack.AboveFloors(pool).Covers(append(going, pack.Nodes(empty...)...)), recent, nil)
}

// within returns the test of whether units can be given up after the idle nodes: by the floors, and by the room.
func within(fits Fits, closed, idle []*inventory.Node) func([]pack.Unit) bool {
	return func(units []pack.Unit) bool {
		vacated := pack.Nodes(units...)
		for pool, going := range lo.GroupBy(vacated, func(n *inventory.Node) *inventory.Pool { return n.Pool }) {
			going = append(going, lo.Filter(idle, func(n *inventory.Node, _ int) bool { return n.Pool == pool })...)
			if !pack.AboveFloors(pool).Covers(going) {
				return false
			}
		}
		return fits(vacated, slices.Concat(closed, idle))
	}
}

// search finds the candidates that can join the steered nodes.
func (m *poolMemory) search(steered, candidates []pack.Unit, fits func([]pack.Unit) bool) []pack.Unit {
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
func grow(base, candidates []pack.Unit, fits func([]pack.Unit) bool) (found []pack.Unit, tried int) {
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
