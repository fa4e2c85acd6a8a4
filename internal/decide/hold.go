package decide

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Single nodes would refill a limit as fast as it frees, and a group that needs several places at once would never get
// them. So room is held for the group that is next, against all units that do not rank ahead of it.

// Limit names the cap, or the budgets of one NodePool.
type Limit struct {
	// Pool is empty for the cap.
	Pool string
}

// Hold is room under one limit that is kept for one group.
type Hold struct {
	Limit Limit
	// Group is the group's members.
	Group []*inventory.Node
	// Keeps counts the units that get no turn. That includes those that core has refused, since it is not asked again.
	Keeps int

	route *route
	// fits means that the room is free, and the group is only waiting for its method's turn.
	fits bool
}

// holdRoom holds each limit for at most one group, and marks the routes that this keeps.
func (c *cycle) holdRoom() []*Hold {
	if c.observed.MayHold == nil {
		return nil
	}
	groups := lo.Filter(c.routes, func(r *route, _ int) bool { return c.couldGoWithRoom(r) })
	slices.SortStableFunc(groups, func(a, b *route) int {
		return cmp.Or(a.class.Compare(b.class), cmp.Compare(len(b.nodes), len(a.nodes)),
			cmp.Compare(a.pool().Name, b.pool().Name), cmp.Compare(a.nodes[0].Group.Name, b.nodes[0].Group.Name))
	})
	for _, r := range groups {
		if c.holdAgainst(r) != nil {
			continue
		}
		shortOfCap, shortOfBudget := len(r.nodes) > c.cap.Free, c.charge(r) > c.budgetRoom(r).Free
		fits := !shortOfCap && !shortOfBudget
		if c.inv.Cap > 0 && (fits || shortOfCap) {
			c.hold(Limit{}, r, fits)
		}
		if r.method.is(byCore) && (fits || shortOfBudget) {
			c.hold(Limit{Pool: r.pool().Name}, r, fits)
		}
	}
	// A drifted node has two routes, and counts once.
	kept := sets.New[*inventory.Node]()
	for _, r := range c.routes {
		if r.withheld {
			continue
		}
		if r.heldBy = c.holdAgainst(r); r.heldBy != nil && !kept.Has(r.nodes[0]) {
			r.heldBy.Keeps++
			kept.Insert(r.nodes[0])
		}
	}
	return c.holds
}

// couldGoWithRoom is true of a group that needs nothing but the places that removals under way will give back.
func (c *cycle) couldGoWithRoom(r *route) bool {
	if r.withheld || len(r.nodes) == 1 || c.reserved(r) {
		return false
	}
	coreAgrees := !r.verdict.Keeps() && !c.undecided(r) && (r.method != ByDrift || r.verdict.Finding == CanGo)
	return coreAgrees && len(r.nodes) <= c.cap.Soon && c.charge(r) <= c.budgetRoom(r).Soon
}

// hold needs time on the pool's clock under either limit, or a group could keep the same nodes under each in turn.
func (c *cycle) hold(limit Limit, r *route, fits bool) {
	hasTime := c.observed.MayHold(limit) && c.observed.MayHold(Limit{Pool: r.pool().Name})
	if hasTime && !slices.ContainsFunc(c.holds, func(h *Hold) bool { return h.Limit == limit }) {
		c.holds = append(c.holds, &Hold{Limit: limit, Group: r.nodes, route: r, fits: fits})
	}
}

// holdAgainst returns the hold that keeps a route. None keeps a group that has a hold, or two could keep each other.
func (c *cycle) holdAgainst(r *route) *Hold {
	if slices.ContainsFunc(c.holds, func(h *Hold) bool { return h.Group[0] == r.nodes[0] }) {
		return nil
	}
	return lo.FindOrElse(c.holds, nil, func(h *Hold) bool {
		switch {
		case !h.concerns(r):
			return false
		case !h.fits:
			return true
		case h.Limit.Pool == "":
			return len(r.nodes) > c.cap.Free-len(h.Group)
		default:
			return c.charge(r) > c.budgetRoom(h.route).Free-c.charge(h.route)
		}
	})
}

// concerns reports whether the route competes for the hold's limit and has to yield. Once the group fits, the units of
// its own turn do not: they are picked together with it.
func (h *Hold) concerns(r *route) bool {
	competes := h.Limit.Pool == "" || r.method.is(byCore) && r.pool() == h.route.pool()
	sameTurn := r.method == h.route.method && (r.method != ByScaleDown || r.pool() == h.route.pool())
	return competes && r.class.Compare(h.route.class) >= 0 && (!h.fits || !sameTurn)
}

// setAside takes the places of a group that fits out of another turn's limits: units that each leave enough for the
// group could otherwise take them together. If some units rank ahead of the group, they have the turn to themselves.
func (c *cycle) setAside(h *Hold, routes []*route, limits pack.Limits) ([]*route, pack.Limits) {
	pickedTogether := slices.ContainsFunc(routes, func(r *route) bool { return r.nodes[0] == h.Group[0] && r.ready() })
	yielding, others := lo.FilterReject(routes, func(r *route, _ int) bool { return h.concerns(r) && r.nodes[0] != h.Group[0] })
	if !h.fits || pickedTogether || len(yielding) == 0 {
		return routes, limits
	}
	if slices.ContainsFunc(others, func(r *route) bool { return r.ready() && (h.Limit.Pool == "" || r.pool() == h.route.pool()) }) {
		return others, limits
	}
	if h.Limit.Pool == "" {
		limits.Cap.Free -= len(h.Group)
	} else {
		// A node that leaves counts against the budgets of all reasons, and the group's may be another than this turn's.
		room := limits.Budgets[h.route.pool()]
		room.Free = min(room.Free, c.budgetRoom(h.route).Free-c.charge(h.route))
		limits.Budgets[h.route.pool()] = room
	}
	return routes, limits
}

const waitForGroup WayOut = "Wait: the hold ends when the group goes, and lasts less than 5 minutes."

func roomHeld(s subject) []Blocker {
	h := s.route.heldBy
	if h == nil || s.route.verdict.Keeps() {
		return nil
	}
	reason, limit := apis.ReasonParallelismLimitReached, "--max-scale-down-parallelism"
	if h.Limit.Pool != "" {
		reason, limit = apis.ReasonBudgetExhausted, "the NodePool's budget"
	}
	group := h.Group[0].Group.Name
	return []Blocker{{
		Reason: reason, Brief: "room is held for group " + group, WayOut: waitForGroup, Observed: true,
		Sentence: []Clause{say("Room under %s is held for group %s of NodePool %s, whose %d nodes go first and only together",
			limit, group, h.route.pool().Name, len(h.Group))},
	}}
}
