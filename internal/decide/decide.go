package decide

import (
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/decide/scaledown"
	"github.com/karpenter-scaledown/scaledown/internal/decide/steering"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// slowLaunch is how long a launch may take before it is worth saying that core is waiting for it.
const slowLaunch = 30 * time.Second

// Decide says what should become of every node.
func Decide(inv *inventory.Inventory, observed Observed) *Decisions {
	c := newCycle(inv, observed)
	d := &Decisions{Inventory: inv, Unlaunched: c.unlaunched, cycle: c}

	// 1. Find the units and the routes that each has, and check what does not depend on other removals.
	units := c.units()
	for _, r := range c.routes {
		r.verdict = c.verdictOn(r)
		c.check(r, nodeStage)
		r.noteStuck()
		c.check(r, unitStage)
	}
	// 2. Find whose turn it is in each rollout.
	d.Turns = c.paceRollouts()
	for _, r := range c.routes {
		c.check(r, turnStage)
		if r.withheld = !r.method.is(byAnyStart) || r.blocked(); !r.withheld {
			r.class = classOf(r)
		}
	}
	// 3. Reserve room for the groups that are next, and check the limits and core's verdicts.
	d.Reservations = c.reserveRoom()
	for _, r := range c.routes {
		c.check(r, limitStage)
		c.check(r, verdictStage)
	}
	// 4. Of the units that nothing blocks, start as many as fit.
	started := d.starts()
	// 5. Taint those that are wanted gone and have to wait.
	d.Taints = c.taints(started)

	d.Units = lo.Map(units, func(routes []*route, _ int) Decision { return c.conclude(routes, started, d.Taints) })
	// Several goroutines read the decisions, so no budget may be left to be counted on first use.
	for pool := range c.pools {
		for _, method := range []Method{ByEmptiness, ByDrift, ByConsolidation} {
			c.budget(pool, method)
		}
	}
	return d
}

// cycle holds what the rules of one call to Decide share.
type cycle struct {
	inv      *inventory.Inventory
	observed Observed
	routes   []*route
	// routesOf has the routes of each node's unit, the likeliest first.
	routesOf     map[*inventory.Node][]*route
	reservations []*Reservation

	cap        pack.Room
	capUsers   []Object
	unlaunched []Object
	// launches is keyed by the name of a removal's first replacement.
	launches map[string]launches
	pools    map[*inventory.Pool]*poolFacts
	// rollouts has an entry for each pool that replaces its nodes in turns.
	rollouts map[*inventory.Pool]*rollout
	// surging has the results of waitingIn, by the first node of each attempt.
	surging map[*inventory.Node][]Object
	// starting are the nodes of Observed.Starting.
	starting []*inventory.Node
	// chosen are the units that static pools give up.
	chosen []pack.Unit
	// These are indexes that few cycles need.
	byClaimName         func() map[string]*inventory.Node
	byClaimUID          func() map[types.UID]*inventory.Node
	leavingPods         func() map[types.NamespacedName]*inventory.Node
	surgesByReplacement func() map[string][]*inventory.Surge
}

type poolFacts struct {
	spare   pack.Spare
	budgets map[v1.DisruptionReason]*budget
	// short is by how many nodes a static pool's choice falls short of what it must give up.
	short int
	// drifting means that the pool has a drifted node whose removal has not begun.
	drifting bool
	marking  marking
	hurry    hurry
	// recovery is nil unless the pool replaces its nodes in turns.
	recovery *recovery
	// keepers is nil unless the companion keeps the pool's floors.
	keepers pack.Keepers
}

func newCycle(inv *inventory.Inventory, observed Observed) *cycle {
	c := &cycle{
		inv: inv, observed: observed, cap: pack.CapOf(inv),
		routesOf: make(map[*inventory.Node][]*route, len(inv.Nodes)), pools: map[*inventory.Pool]*poolFacts{},
		rollouts: map[*inventory.Pool]*rollout{}, surging: map[*inventory.Node][]Object{}, launches: map[string]launches{},
		unlaunched: nodeObjects(lo.Filter(inv.Nodes, func(n *inventory.Node, _ int) bool {
			return !n.Launched && inv.Now.Sub(n.Claim.CreationTimestamp.Time) > slowLaunch
		})),
		byClaimName: sync.OnceValue(func() map[string]*inventory.Node {
			return lo.KeyBy(inv.Nodes, func(n *inventory.Node) string { return n.Claim.Name })
		}),
		leavingPods:         sync.OnceValue(func() map[types.NamespacedName]*inventory.Node { return podsOfLeavingNodes(inv) }),
		surgesByReplacement: sync.OnceValue(func() map[string][]*inventory.Surge { return waitingByReplacement(inv, observed) }),
	}
	c.byClaimUID = sync.OnceValue(func() map[types.UID]*inventory.Node {
		return lo.KeyBy(inv.Nodes, func(n *inventory.Node) types.UID { return n.Claim.UID })
	})
	c.starting = lo.Filter(inv.Nodes, func(n *inventory.Node, _ int) bool { return observed.Starting[n.Claim.UID] != 0 })
	c.cap.Free = max(0, c.cap.Free-len(c.starting))
	c.capUsers = nodeObjects(slices.Concat(inv.Removals(), c.starting))
	for _, pool := range inv.Pools {
		var chosen []pack.Unit
		// An unmodified Karpenter has an order of its own.
		if pool.Surplus() > 0 && !inv.Keys.Stock {
			chosen = scaledown.For(pool).Remove
		}
		c.chosen = append(c.chosen, chosen...)
		c.pools[pool] = &poolFacts{
			spare: pack.AboveFloors(pool), budgets: map[v1.DisruptionReason]*budget{}, short: pool.Surplus() - pack.Size(chosen...),
			drifting: slices.ContainsFunc(pool.Active, (*inventory.Node).Drifted), marking: markingOf(pool, inv.Now), keepers: keepersOf(inv, pool),
			hurry: c.hurryOf(pool), recovery: c.recoveryOf(pool),
		}
	}
	return c
}

// units returns the routes of each unit. A node that no pool owns has one route, which a rule never sees.
func (c *cycle) units() [][]*route {
	chosen := lo.Keyify(pack.Nodes(c.chosen...))
	units := make([][]*route, 0, len(c.inv.Nodes))
	for _, n := range c.inv.Nodes {
		switch {
		case c.routesOf[n] != nil:
		case n.Leaving():
			units = append(units, c.addRoutes([]*inventory.Node{n}, byDrain))
		case n.Pool == nil:
			units = append(units, []*route{{members: []Member{{Node: n, Blockers: []Blocker{NotAutoscaled(nodeObject(n))}}}}})
		case lo.HasKey(chosen, n):
			units = append(units, c.addRoutes(n.GroupMembers(), ByScaleDown))
		default:
			units = append(units, c.addRoutes(n.GroupMembers(), c.methodsFor(n)...))
		}
	}
	return units
}

func (c *cycle) methodsFor(n *inventory.Node) []Method {
	drifted := n.DriftedWithGroup()
	if n.Pool.Static() {
		// A pool chooses no group while one member is leaving by itself. It is then that member which keeps the rest.
		staying := lo.CountBy(n.GroupMembers(), func(member *inventory.Node) bool { return !member.Leaving() })
		if staying < len(n.GroupMembers()) && staying <= c.pools[n.Pool].short {
			return []Method{ByScaleDown}
		}
		return []Method{lo.Ternary(drifted, ByStaticDrift, byReplicas)}
	}
	busy := slices.ContainsFunc(n.GroupMembers(), func(member *inventory.Node) bool { return len(podsToMove(member)) > 0 })
	policy := lo.Ternary(busy, ByConsolidation, ByEmptiness)
	if drifted {
		return []Method{ByDrift, policy}
	}
	return []Method{policy}
}

// podsToMove are those that core would seek a new place for, which includes the jobs that are past their deadline.
func podsToMove(n *inventory.Node) []*corev1.Pod {
	if len(n.Completing) == len(n.Awaited) && len(n.Lingering) == 0 {
		return n.Movable
	}
	return slices.Concat(n.Movable, n.Lingering, lo.Without(n.Completing, n.Awaited...))
}

func (c *cycle) addRoutes(nodes []*inventory.Node, methods ...Method) []*route {
	starting := slices.ContainsFunc(nodes, func(n *inventory.Node) bool { return c.observed.Starting[n.Claim.UID] != 0 })
	routes := lo.Map(methods, func(method Method, _ int) *route {
		return &route{method: method, nodes: nodes, starting: starting, members: lo.FilterMap(nodes, func(n *inventory.Node, _ int) (Member, bool) {
			return Member{Node: n}, method == byDrain || !n.Leaving()
		})}
	})
	for _, m := range routes[0].members {
		c.routesOf[m.Node] = routes
	}
	c.routes = append(c.routes, routes...)
	return routes
}

// undecided reports whether a route that nothing blocks still needs an answer from core.
func (c *cycle) undecided(r *route) bool {
	if r.method == byReplicas {
		return c.shrinksInStockOrder(r.pool())
	}
	return r.method.is(byCore) && len(c.unlaunched) > 0 || r.method == ByConsolidation && r.verdict.Finding == NotAsked
}

func (c *cycle) shrinksInStockOrder(pool *inventory.Pool) bool {
	return c.inv.Keys.Stock && pool.Surplus() > 0
}

// conclude reports the route by which the unit goes. If all are blocked, it reports the likeliest.
func (c *cycle) conclude(routes []*route, started map[*inventory.Node]Method, taints steering.Unwanted) Decision {
	n := routes[0].members[0].Node
	r, open := lo.Find(routes, func(r *route) bool {
		return !r.blocked() && !c.undecided(r) && (started[n] == 0 || started[n] == r.method)
	})
	undecided := false
	if !open {
		r = routes[0]
		// Before repair's blocker is added: that keeps one member from repair, and not its group from consolidation.
		undecided = !r.blocked() && c.undecided(r)
		for i, m := range r.members {
			r.members[i].Blockers = append(r.members[i].Blockers, repairTolerates(m.Node, c.observed.Nodes[m.Node.Claim.UID])...)
		}
	}
	// A member that is still starting gets no taint, though the rest of its group does.
	taint := taints[lo.FindOrElse(r.nodes, nil, func(member *inventory.Node) bool { return taints[member] != steering.None })]
	d := Decision{Members: r.members, Cause: c.causeOf(r, taint), Step: Keep, Undecided: undecided}
	switch {
	case n.Deleting || n.Committed:
		d.Step = Finish
	case n.Leaving():
		d.Step = Prepare
	case started[n] != 0:
		d.Step = Start
	case taint.TaintMode() == inventory.Closed:
		d.Step = Close
	case taint.TaintMode() == inventory.Steered:
		d.Step = Steer
	}
	return d
}
