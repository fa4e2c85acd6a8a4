package pack

import (
	"math"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

const (
	unlimited = math.MaxInt32
	// promptness is how long a removal is expected to take. One that takes longer is stuck, and no room is held in
	// the hope of its end.
	promptness = 5 * time.Minute
)

// Room is a limit on removals at one time, such as the cap or a budget.
type Room struct {
	// Free is how many may start now, and Soon how many once those under way have ended.
	Free, Soon int
}

// Unlimited is the Room of no limit.
var Unlimited = Room{Free: unlimited, Soon: unlimited}

func (r Room) less(nodes int) Room { return Room{Free: r.Free - nodes, Soon: r.Soon - nodes} }

// RoomOf returns what is left of a limit that some nodes are using. A node that waits for jobs gives nothing back soon.
func RoomOf(limit int, users []*inventory.Node, now time.Time) Room {
	stuck := lo.CountBy(users, func(n *inventory.Node) bool {
		return !n.Leaving() || n.Waiting() || now.Sub(n.LeavingSince) > promptness
	})
	return Room{Free: max(0, limit-len(users)), Soon: max(0, limit-stuck)}
}

// CapOf returns what is left of the cluster's cap.
func CapOf(inv *inventory.Inventory) Room {
	if inv.Cap == 0 {
		return Unlimited
	}
	return RoomOf(inv.Cap, inv.Removals(), inv.Now)
}

// Limits bound one pick. A pool without an entry is not limited.
type Limits struct {
	Cap     Room
	Budgets map[*inventory.Pool]Room
	Spares  map[*inventory.Pool]Spare
	// Prepaid are the nodes that take nothing from their budget; see inventory.Budget.
	Prepaid sets.Set[*inventory.Node]
}

// charge is what the unit takes from its pool's budget.
func (l Limits) charge(u Unit) int {
	return lo.CountBy(u, func(pick order.Pick) bool { return !l.Prepaid.Has(pick.Node) })
}

func (l Limits) budget(pool *inventory.Pool) Room { return lo.ValueOr(l.Budgets, pool, Unlimited) }

func (l Limits) spare(pool *inventory.Pool) Spare {
	return lo.ValueOr(l.Spares, pool, Spare{Nodes: unlimited})
}

// Allow reports whether the unit could start now.
func (l Limits) Allow(u Unit) bool {
	return len(u) <= l.Cap.Free && l.charge(u) <= l.budget(u.Pool()).Free && l.spare(u.Pool()).Covers(Nodes(u))
}

// Await reports whether the unit is a group that could start once the removals under way have ended, but not before.
func (l Limits) Await(u Unit) bool {
	fitsSoon := len(u) <= l.Cap.Soon && l.charge(u) <= l.budget(u.Pool()).Soon
	return len(u) > 1 && !l.Allow(u) && fitsSoon && l.spare(u.Pool()).Covers(Nodes(u))
}

// After returns the limits that are left once the units have started.
func (l Limits) After(units ...Unit) Limits {
	rest := l.clone()
	rest.take(units)
	return rest
}

func (l Limits) clone() Limits {
	return Limits{Cap: l.Cap, Budgets: lo.Assign(l.Budgets), Spares: lo.Assign(l.Spares), Prepaid: l.Prepaid}
}

func (l *Limits) take(units []Unit) {
	for _, u := range units {
		l.Cap = l.Cap.less(len(u))
		l.Budgets[u.Pool()] = l.budget(u.Pool()).less(l.charge(u))
		l.Spares[u.Pool()] = l.spare(u.Pool()).less(Nodes(u))
	}
}
