package decide

import (
	"math"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// After a change to a pool, core marks its NodeClaims as drifted one by one, in no order. A choice made meanwhile would
// take whichever node was marked first.
const (
	// markingGap is the time without a new mark after which core is taken to have finished.
	markingGap = 5 * time.Second
	// markingLimit ends the wait where marks trickle in, as they do when core only finds a new image at each node's next check.
	markingLimit = 30 * time.Second
)

// marking is how far core has come with marking one pool.
type marking struct {
	lastAt time.Time
	// topUnmarked is the highest priority of a node that may yet be marked, or whose mark is so new that core's list of
	// candidates may lack it.
	topUnmarked int32
}

func markingOf(pool *inventory.Pool, now time.Time) marking {
	m := marking{topUnmarked: math.MinInt32}
	for _, n := range pool.Active {
		m.lastAt = lo.Latest(m.lastAt, markedAt(n))
		if !n.DriftedWithGroup() || isFresh(markedAt(n), now) {
			m.topUnmarked = max(m.topUnmarked, n.Priority)
		}
	}
	return m
}

// isFresh is false for a mark far in the future too, or a wrong clock would make the wait as long as its error.
func isFresh(mark, now time.Time) bool { return now.Sub(mark).Abs() < markingGap }

// markedAt is zero for a node that is due by age or request: that is read off the keys, for all nodes at once.
func markedAt(n *inventory.Node) time.Time {
	return lo.Ternary(n.Due == inventory.NotDue, n.DriftedAt, time.Time{})
}

const waitForMarks WayOut = "Wait: this lasts 30 seconds at most."

func awaitingMarks(s subject) []Blocker {
	if !s.cycle.awaitsMarks(s.route) {
		return nil
	}
	return []Blocker{s.byPool(
		Blocker{Reason: apis.ReasonAwaitingRolloutTurn, Brief: "a higher priority may drift too", WayOut: waitForMarks, Lasting: true},
		say("Karpenter may still be marking the nodes of NodePool %s as drifted, and one with a higher priority would go first", s.Pool.Name))}
}

// awaitsMarks reports whether drift should leave the unit for a moment, since a node that goes before it may be about
// to drift too.
func (c *cycle) awaitsMarks(r *route) bool {
	if !r.method.is(byAnyDrift) || c.inv.Keys.Stock || c.passesTurns(r.nodes[0]) {
		return false
	}
	if r.awaitsMarks != nil {
		return *r.awaitsMarks
	}
	m := c.pools[r.pool()].marking
	waitedEnough := func(n *inventory.Node) bool {
		return n.TaintMode == inventory.Closed || n.Drifted() && c.inv.Now.Sub(markedAt(n)) >= markingLimit
	}
	outranked := func(n *inventory.Node) bool { return n.Priority < m.topUnmarked }
	r.awaitsMarks = new(isFresh(m.lastAt, c.inv.Now) && slices.ContainsFunc(r.nodes, outranked) && !slices.ContainsFunc(r.nodes, waitedEnough))
	return *r.awaitsMarks
}

// AwaitsMarks reports whether some unit is in that wait, whose end no event announces.
func (d *Decisions) AwaitsMarks() bool {
	return slices.ContainsFunc(d.cycle.routes, d.cycle.awaitsMarks)
}
