package pack

import (
	"maps"
	"math"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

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

// less takes from Soon as well: a pick is not cut short for a group that only the same pick has crowded out.
func (r Room) less(nodes int) Room { return Room{Free: r.Free - nodes, Soon: r.Soon - nodes} }

// RoomOf returns what is left of a limit that some nodes are using.
func RoomOf(limit int, users []*inventory.Node, now time.Time) Room {
	stuck := lo.CountBy(users, func(n *inventory.Node) bool { return !n.Leaving() || now.Sub(n.LeavingSince) > promptness })
	return Room{Free: max(0, limit-len(users)), Soon: max(0, limit-stuck)}
}

// CapOf returns what is left of the cluster's cap.
func CapOf(inv *inventory.Inventory) Room {
	if inv.Cap == 0 {
		return Unlimited
	}
	return RoomOf(inv.Cap, inv.Removals(), inv.Now)
}

// Spare is what a pool may give up in all: its surplus, or what it has above its floors.
type Spare struct {
	Nodes int
	// Resources has an entry, in thousandths, for each resource with a floor.
	Resources Amounts
}

// Amounts are resources in thousandths of their unit.
type Amounts map[corev1.ResourceName]float64

// AboveFloors returns what a dynamic pool can spare. Nodes that are still starting do not count: they may never serve.
func AboveFloors(pool *inventory.Pool) Spare {
	if pool.Keys.FloorsUnknown {
		return Spare{}
	}
	serving := lo.Filter(pool.Active, func(n *inventory.Node, _ int) bool { return n.Initialized })
	spare := Spare{Nodes: unlimited}
	if pool.Keys.MinNodes > 0 {
		spare.Nodes = max(0, len(serving)-pool.Keys.MinNodes)
	}
	if len(pool.Keys.MinResources) > 0 {
		spare.Resources = Amounts{}
	}
	for name, floor := range pool.Keys.MinResources {
		spare.Resources[name] = max(0, amount(serving, name)-thousandths(floor))
	}
	return spare
}

// Covers reports whether the nodes can be spared.
func (s Spare) Covers(nodes []*inventory.Node) bool {
	for name, spare := range s.Resources {
		if amount(nodes, name) > spare {
			return false
		}
	}
	return len(nodes) <= s.Nodes
}

func (s Spare) less(nodes []*inventory.Node) Spare {
	rest := Spare{Nodes: s.Nodes - len(nodes), Resources: maps.Clone(s.Resources)}
	for name := range rest.Resources {
		rest.Resources[name] -= amount(nodes, name)
	}
	return rest
}

func amount(nodes []*inventory.Node, name corev1.ResourceName) float64 {
	return lo.SumBy(nodes, func(n *inventory.Node) float64 { return thousandths(n.Capacity(name)) })
}

// thousandths is a whole number, so that sums of fractional CPUs come out exact.
func thousandths(quantity resource.Quantity) float64 {
	return math.Round(quantity.AsApproximateFloat64() * 1000)
}

// Limits bound one pick. A pool without an entry is not limited.
type Limits struct {
	Cap     Room
	Budgets map[*inventory.Pool]Room
	Spares  map[*inventory.Pool]Spare
}

func (l Limits) budget(pool *inventory.Pool) Room { return lo.ValueOr(l.Budgets, pool, Unlimited) }

func (l Limits) spare(pool *inventory.Pool) Spare {
	return lo.ValueOr(l.Spares, pool, Spare{Nodes: unlimited})
}

// Allow reports whether the unit could start now.
func (l Limits) Allow(u Unit) bool {
	return len(u) <= min(l.Cap.Free, l.budget(u.Pool()).Free) && l.spare(u.Pool()).Covers(Nodes(u))
}

// Await reports whether the unit is a group that could start once the removals under way have ended, but not before.
func (l Limits) Await(u Unit) bool {
	return len(u) > 1 && !l.Allow(u) && len(u) <= min(l.Cap.Soon, l.budget(u.Pool()).Soon) && l.spare(u.Pool()).Covers(Nodes(u))
}

// After returns the limits that are left once the units have started.
func (l Limits) After(units ...Unit) Limits {
	rest := l.clone()
	rest.take(units)
	return rest
}

func (l Limits) clone() Limits {
	return Limits{Cap: l.Cap, Budgets: lo.Assign(l.Budgets), Spares: lo.Assign(l.Spares)}
}

func (l *Limits) take(units []Unit) {
	for _, u := range units {
		l.Cap = l.Cap.less(len(u))
		l.Budgets[u.Pool()] = l.budget(u.Pool()).less(len(u))
		l.Spares[u.Pool()] = l.spare(u.Pool()).less(Nodes(u))
	}
}

// Hold returns the limits that keep the room for a group that is awaited: nothing else may take what it is short of.
func (l Limits) Hold(u Unit) Limits {
	rest := l.clone()
	if len(u) > l.Cap.Free {
		rest.Cap = Room{}
	}
	rest.Budgets[u.Pool()] = Room{}
	return rest
}
