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
// them. So room is reserved for the group that is next, against all units that do not rank ahead of it.

// Limit names the cap, or the budgets of one NodePool.
type Limit struct {
	// Pool is empty for the cap.
	Pool string
}

// Reservation is room under one limit that is kept for one group.
type Reservation struct {
	Limit Limit
	// Group is the group's members.
	Group []*inventory.Node
	// Keeps counts the units that get no chance. That includes those that core has refused, since it is not asked again.
	Keeps int

	route *route
	// fits means that the room is free, and the group is only waiting for its method's chance.
	fits bool
}

// reserveRoom reserves each limit for at most one group, and marks the routes that this keeps.
func (c *cycle) reserveRoom() []*Reservation {
	if !c.observed.Reserves {
		return nil
	}
	groups := lo.Filter(c.routes, func(r *route, _ int) bool { return c.couldGoWithRoom(r) })
	slices.SortStableFunc(groups, func(a, b *route) int {
		return cmp.Or(a.class.Compare(b.class), cmp.Compare(len(b.nodes), len(a.nodes)),
			cmp.Compare(a.pool().Name, b.pool().Name), cmp.Compare(a.nodes[0].Group.Name, b.nodes[0].Group.Name))
	})
	for _, r := range groups {
		if c.reservationAgainst(r) != nil {
			continue
		}
		shortOfCap, shortOfBudget := len(r.nodes) > c.cap.Free, c.charge(r) > c.budgetRoom(r).Free
		fits := !shortOfCap && !shortOfBudget
		if c.inv.Cap > 0 && (fits || shortOfCap) {
			c.reserve(Limit{}, r, fits)
		}
		if r.method.is(byCore) && (fits || shortOfBudget) {
			c.reserve(Limit{Pool: r.pool().Name}, r, fits)
		}
	}
	// A drifted node has two routes, and counts once.
	kept := sets.New[*inventory.Node]()
	for _, r := range c.routes {
		if r.withheld {
			continue
		}
		if r.keptBy = c.reservationAgainst(r); r.keptBy != nil && !kept.Has(r.nodes[0]) {
			r.keptBy.Keeps++
			kept.Insert(r.nodes[0])
		}
	}
	return c.reservations
}

// couldGoWithRoom is true of a group that needs nothing but the places that removals under way will give back.
func (c *cycle) couldGoWithRoom(r *route) bool {
	if r.withheld || len(r.nodes) == 1 || r.starting || slices.ContainsFunc(r.members, isRefused) || !r.fitsRate() {
		return false
	}
	coreAgrees := !r.verdict.Keeps() && !c.undecided(r) && (r.method != ByDrift || r.verdict.Finding == CanGo)
	return coreAgrees && len(r.nodes) <= c.cap.Soon && c.charge(r) <= c.budgetRoom(r).Soon
}

// isRefused reports whether the API server has refused the last try to remove the member.
func isRefused(m Member) bool {
	return slices.ContainsFunc(m.Blockers, func(b Blocker) bool { return b.Reason == apis.ReasonDrainStuck })
}

// reserve needs time on the pool's clock under either limit, or a group could keep the same nodes under each in turn.
func (c *cycle) reserve(limit Limit, r *route, fits bool) {
	hasTime := !c.observed.OutOfTime.HasAny(limit, Limit{Pool: r.pool().Name})
	if hasTime && !slices.ContainsFunc(c.reservations, func(res *Reservation) bool { return res.Limit == limit }) {
		c.reservations = append(c.reservations, &Reservation{Limit: limit, Group: r.nodes, route: r, fits: fits})
	}
}

// reservationAgainst returns the reservation that keeps a route. None keeps a group that has one, or two could keep
// each other.
func (c *cycle) reservationAgainst(r *route) *Reservation {
	if slices.ContainsFunc(c.reservations, func(res *Reservation) bool { return res.Group[0] == r.nodes[0] }) {
		return nil
	}
	return lo.FindOrElse(c.reservations, nil, func(res *Reservation) bool {
		switch {
		case !res.concerns(r):
			return false
		case !res.fits:
			return true
		case res.Limit.Pool == "":
			return len(r.nodes) > c.cap.Free-len(res.Group)
		default:
			return c.charge(r) > c.budgetRoom(res.route).Free-c.charge(res.route)
		}
	})
}

// concerns reports whether the route competes for the reserved limit and has to yield. Once the group fits, the units
// that share its chance do not: they are picked together with it.
func (res *Reservation) concerns(r *route) bool {
	competes := res.Limit.Pool == "" || r.method.is(byCore) && r.pool() == res.route.pool()
	sameChance := r.method == res.route.method && (r.method != ByScaleDown || r.pool() == res.route.pool())
	return competes && r.class.Compare(res.route.class) >= 0 && (!res.fits || !sameChance)
}

// setAside takes the places of a group that fits out of another method's limits: units that each leave enough for the
// group could otherwise take them together. If some units rank ahead of the group, they have the chance to themselves.
func (c *cycle) setAside(res *Reservation, routes []*route, limits pack.Limits) ([]*route, pack.Limits) {
	pickedTogether := slices.ContainsFunc(routes, func(r *route) bool { return r.nodes[0] == res.Group[0] && r.ready() })
	yielding, others := lo.FilterReject(routes, func(r *route, _ int) bool { return res.concerns(r) && r.nodes[0] != res.Group[0] })
	if !res.fits || pickedTogether || len(yielding) == 0 {
		return routes, limits
	}
	if slices.ContainsFunc(others, func(r *route) bool { return r.ready() && (res.Limit.Pool == "" || r.pool() == res.route.pool()) }) {
		return others, limits
	}
	if res.Limit.Pool == "" {
		limits.Cap.Free -= len(res.Group)
	} else {
		// A node that leaves counts against the budgets of all reasons, and the group's may be another than this method's.
		room := limits.Budgets[res.route.pool()]
		room.Free = min(room.Free, c.budgetRoom(res.route).Free-c.charge(res.route))
		limits.Budgets[res.route.pool()] = room
	}
	return routes, limits
}

const waitForGroup WayOut = "Wait: the hold ends when the group goes, and lasts less than 5 minutes."

func roomReserved(s subject) []Blocker {
	res := s.route.keptBy
	if res == nil || s.route.verdict.Keeps() {
		return nil
	}
	reason, limit := apis.ReasonParallelismLimitReached, "--max-scale-down-parallelism"
	if res.Limit.Pool != "" {
		reason, limit = apis.ReasonBudgetExhausted, "the NodePool's budget"
	}
	group := res.Group[0].Group.Name
	return []Blocker{{
		Reason: reason, Brief: "room is held for group " + group, WayOut: waitForGroup, Observed: true,
		Sentence: []Clause{say("Room under %s is held for group %s of NodePool %s, whose %d nodes go first and only together",
			limit, group, res.route.pool().Name, len(res.Group))},
	}}
}
