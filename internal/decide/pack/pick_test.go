package pack_test

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// limitsOf reads every limit off the inventory.
func limitsOf(inv *inventory.Inventory) pack.Limits {
	limits := pack.Limits{Cap: pack.CapOf(inv), Budgets: map[*inventory.Pool]pack.Room{}, Spares: map[*inventory.Pool]pack.Spare{}}
	for _, pool := range inv.Pools {
		budget := pool.Budget(v1.DisruptionReasonEmpty)
		limits.Budgets[pool], limits.Spares[pool] = pack.RoomOf(budget.Allowed, budget.UsedBy, inv.Now), pack.AboveFloors(pool)
		limits.Prepaid = limits.Prepaid.Union(budget.Prepaid())
	}
	return limits
}

// pickFrom offers every node that is not leaving, protected or starting.
func pickFrom(inv *inventory.Inventory) []*inventory.Node {
	eligible := lo.Filter(inv.Nodes, func(n *inventory.Node, _ int) bool { return !n.Leaving() && !n.Protected() && n.Initialized })
	return pack.Nodes(pack.Pick(pack.Units(eligible, order.ByDisruptionCost), limitsOf(inv))...)
}

func names(nodes []*inventory.Node) []string {
	return lo.Map(nodes, func(n *inventory.Node, _ int) string { return n.Name() })
}

func rack(name string, size int, options ...MachineOption) []*Machine {
	return Alike(size, "pool", name, append(options, Rack(name))...)
}

func singles(prefix string, count int, options ...MachineOption) []*Machine {
	return Alike(count, "pool", prefix, options...)
}

var _ = DescribeTable("The packer takes",
	func(want []string, limit int, options []PoolOption, machines ...[]*Machine) {
		cluster := ClusterOf(Pool("pool", append(options, ByRack)...), slices.Concat(machines...)...)
		cluster.Cap = limit
		Expect(names(pickFrom(cluster.Inventory()))).To(ConsistOf(want))
		slices.Reverse(cluster.Machines)
		Expect(names(pickFrom(cluster.Inventory()))).To(ConsistOf(want))
	},
	Entry("a group of 3 and two singles under a cap of 5", []string{"x0", "x1", "x2", "a0", "a1"}, 5, nil, singles("a", 3), rack("x", 3)),
	Entry("the groups that fill the cap, not the first", []string{"b0", "b1", "c0", "c1"}, 4, nil, rack("a", 3), rack("b", 2), rack("c", 2)),
	Entry("a higher priority before a fuller pick", []string{"a0"}, 2, nil, singles("a", 1, Priority(1)), rack("x", 2)),
	Entry("a group as its last-ranked member", []string{"a0", "a1"}, 2, nil,
		singles("a", 2), singles("x", 1, Rack("x"), Priority(9)), singles("y", 1, Rack("x"), Busy)),
	Entry("no group with a protected member", []string{"a0"}, 0, nil, singles("a", 1), rack("x", 2), singles("y", 1, Rack("x"), DoNotDisrupt)),
	Entry("no group with a member that has not joined", nil, 0, nil, rack("x", 2), singles("y", 1, Rack("x"), Unregistered)),
	Entry("what is left of a group that expiry has thinned", []string{"x0", "x1"}, 0, nil, rack("x", 2), singles("y", 1, Rack("x"), Deleting)),
	Entry("a group without the replacement that was launched for it", []string{"x0", "x1"}, 0, nil,
		rack("x", 2), singles("y", 1, Rack("x"), OnClaim(marks.SuccessorOfAnnotationKey, "x0"), Unregistered)),
	Entry("singles past a group that exceeds the cap", []string{"a0"}, 2, nil, singles("a", 1), rack("x", 3, Priority(1))),
	Entry("singles past a group that exceeds the budget", []string{"a0"}, 0, []PoolOption{Budget("2")}, singles("a", 1), rack("x", 3)),
	Entry("a node past one that waits for its job", []string{"a0"}, 1, nil, singles("a", 1), singles("going", 1, Deleting, Working)),
	Entry("nodes down to min-nodes, not counting one that is starting", []string{"a0"}, 0, []PoolOption{Key(apis.MinNodesAnnotationKey, "2")},
		singles("a", 3), singles("new", 1, Unregistered)),
	Entry("two small nodes rather than one large one above min-resources", []string{"b0", "b1"}, 0, []PoolOption{Key(apis.MinResourcesAnnotationKey, "cpu=8")},
		singles("a", 1, CPUs(8)), singles("b", 2)),
	Entry("the nodes that are out of service, and not those that make up min-nodes", []string{"sick0", "off0"}, 0, []PoolOption{Key(apis.MinNodesAnnotationKey, "2")},
		singles("a", 2, Priority(1)), singles("sick", 1, NotReady), singles("off", 1, Cordoned)),
	Entry("no node that is out of service while a pool below min-nodes could use it again", []string{"off0"}, 0, []PoolOption{Key(apis.MinNodesAnnotationKey, "2")},
		singles("a", 1), singles("off", 2, Cordoned)),
	Entry("a group whose NotReady member the budget counts already", []string{"x0", "x1", "y0"}, 0, []PoolOption{Budget("3")},
		rack("x", 2), singles("y", 1, Rack("x"), NotReady), singles("a", 1)),
	Entry("no group of NotReady nodes under a budget of 0", nil, 0, []PoolOption{Budget("0")}, rack("x", 2, NotReady)),
	Entry("nothing under an unusable floor", nil, 0, []PoolOption{Key(apis.MinNodesAnnotationKey, "two")}, singles("a", 3)),
	Entry("nothing under an unusable key for groups", nil, 0, []PoolOption{Key(apis.AtomicScaleDownAnnotationKey, "yes")}, singles("a", 3)),
	Entry("all of an atomic pool or nothing", nil, 2, []PoolOption{Key(apis.AtomicScaleDownAnnotationKey, "true")}, singles("a", 3)),
)
