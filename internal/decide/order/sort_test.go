package order_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	policyv1 "k8s.io/api/policy/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

type traits = []MachineOption

var heldByPDB = Running(Pod(App("held")))

func sorted(machines ...*Machine) []order.Pick {
	cluster := ClusterOf(Pool("pool"), machines...)
	cluster.PDBs = []*policyv1.PodDisruptionBudget{PDB("held", "held")}
	return order.Sort(cluster.Inventory().Pools["pool"].Active, order.ByDisruptionCost)
}

func names(picks []order.Pick) []string {
	return lo.Map(picks, func(p order.Pick, _ int) string { return p.Name() })
}

func expiringAfter(lifetime string) MachineOption {
	return func(m *Machine) { m.Claim.Spec.ExpireAfter = v1.MustParseNillableDuration(lifetime) }
}

var _ = Describe("The order", func() {
	// The name alone would put "stays" first.
	DescribeTable("removes",
		func(first, second traits, why string) {
			picks := sorted(NewMachine("pool", "stays", second...), NewMachine("pool", "victim", first...))
			Expect(names(picks)).To(Equal([]string{"victim", "stays"}))
			Expect(order.ByDisruptionCost.Explain(picks[0], &picks[1])).To(Equal(why))
		},
		Entry("any node before a protected one, whatever its priority", traits{heldByPDB, Priority(-9)}, traits{DoNotDisrupt, Priority(100)},
			"priority -9, cannot drain now; goes before stays (protected, priority 100, empty)"),
		Entry("any node before one with a protected pod", traits{Busy}, traits{Running(Pod(Protected, Daemon)), Priority(100)},
			"needs evictions; goes before stays (protected, priority 100, empty)"),
		Entry("protected nodes by priority among themselves", traits{DoNotDisrupt, Priority(1)}, traits{DoNotDisrupt},
			"protected, priority 1, empty; goes before stays (protected, empty)"),
		Entry("an annotated busy node before an empty one", traits{Busy, Priority(100)}, traits{},
			"priority 100, needs evictions; goes before stays (empty)"),
		Entry("an annotated busy node before an unlaunched one", traits{Busy, Priority(1)}, traits{Unlaunched},
			"priority 1, needs evictions; goes before stays (not launched)"),
		Entry("unlaunched claims by priority", traits{Priority(2), Unlaunched}, traits{Priority(1), Unlaunched},
			"priority 2, not launched; goes before stays (priority 1, not launched)"),
		Entry("empty nodes by priority", traits{Priority(2)}, traits{Priority(1)},
			"priority 2, empty; goes before stays (priority 1, empty)"),
		Entry("a busy node before an empty one with a negative priority", traits{Busy}, traits{Priority(-1)},
			"needs evictions; goes before stays (priority -1, empty)"),
		Entry("the highest priority before the lowest", traits{Priority(2147483647)}, traits{Priority(-2147483648)},
			"priority 2147483647, empty; goes before stays (priority -2147483648, empty)"),
		Entry("an unlaunched claim before a cordoned node", traits{Unlaunched}, traits{Cordoned},
			"not launched; goes before stays (cordoned)"),
		Entry("a busy cordoned node before an empty one", traits{Cordoned, heldByPDB}, traits{},
			"cordoned; goes before stays (empty)"),
		Entry("a NotReady node before an empty one", traits{NotReady, Busy}, traits{},
			"not ready; goes before stays (empty)"),
		Entry("a node that has not joined before an empty one", traits{Unregistered}, traits{},
			"not ready; goes before stays (empty)"),
		Entry("an empty node that is Ready but not initialized before a drifted one", traits{func(m *Machine) { delete(m.Node.Labels, v1.NodeInitializedLabelKey) }},
			traits{Drifted}, "not ready; goes before stays (empty)"),
		Entry("a node of finished, DaemonSet and mirror pods as empty", traits{Running(Pod(Finished), Pod(Daemon), Pod(Mirror))}, traits{Busy},
			"empty; goes before stays (needs evictions)"),
		Entry("a node of skip-reschedule pods as empty", traits{Running(Pod(SkipReschedule))}, traits{Working},
			"empty; goes before stays (on-completion pods only)"),
		Entry("a node that only has to wait before one that needs evictions", traits{Working, Working}, traits{Busy},
			"on-completion pods only; goes before stays (needs evictions)"),
		Entry("a node that needs evictions before one that must wait as well", traits{Busy, Busy, Busy}, traits{Busy, Working},
			"needs evictions; goes before stays (needs waiting and evictions)"),
		Entry("a node that needs both before one that a PDB holds", traits{Busy, Working}, traits{heldByPDB},
			"needs waiting and evictions; goes before stays (cannot drain now)"),
		Entry("a busy node before one whose job is also do-not-disrupt", traits{Busy}, traits{Running(Pod(OnCompletion, Protected))},
			"needs evictions; goes before stays (protected, on-completion pods only)"),
		Entry("a node that is already closed before a cheaper one", traits{Working, Working, Tainted(inventory.Closed, 0)}, traits{Working},
			"on-completion pods only; goes before stays (already closed)"),
		Entry("a closed node before another that would have to wait, though a PDB holds it for now", traits{Working, heldByPDB, Tainted(inventory.Closed, 0)}, traits{Working, Busy},
			"needs waiting and evictions; goes before stays (already closed)"),
		Entry("an overdue node before another that would have to wait", traits{Running(Pod(OnCompletion, App("held"))), Grace(time.Second), Tainted(inventory.Closed, time.Hour)}, traits{Working},
			"on-completion pods only; goes before stays (already closed)"),
		Entry("a busier node before one that a PDB holds", traits{Busy, Busy, Busy}, traits{heldByPDB},
			"needs evictions; goes before stays (cannot drain now)"),
		Entry("the node with fewer pods", traits{Busy}, traits{Busy, Busy},
			"needs evictions; goes before stays (lower disruption cost)"),
		Entry("the node with cheaper pods", traits{Busy}, traits{Running(Pod(Annotated(core.DisruptionCostKey, "1000"))), func(*Machine) { NeedsCore("v1.15", core.DisruptionCostKey) }},
			"needs evictions; goes before stays (lower disruption cost)"),
		Entry("the busy node that expires much sooner", traits{Busy, expiringAfter("2h")}, traits{Busy, expiringAfter("720h")},
			"needs evictions; goes before stays (lower disruption cost)"),
		Entry("the newer of two equal nodes", traits{Age(time.Minute)}, traits{},
			"empty; goes before stays (newer)"),
	)

	It("falls back on the name", func() {
		picks := sorted(NewMachine("pool", "b"), NewMachine("pool", "a"))
		Expect(order.ByDisruptionCost.Explain(picks[0], &picks[1])).To(Equal("empty; goes before b (first by name)"))
	})

	DescribeTable("counts zones anew after each pick, ahead of age",
		func(load ...MachineOption) {
			var machines []*Machine
			for i, zone := range []string{"c", "c", "b", "b", "a", "a", "a"} {
				machines = append(machines, NewMachine("pool", fmt.Sprint(zone, i),
					append(traits{Zone(zone), Age(time.Duration(i+1) * time.Second), expiringAfter("720h")}, load...)...))
			}
			picks := sorted(machines...)
			Expect(names(picks)).To(Equal([]string{"a4", "c0", "b2", "a5", "c1", "b3", "a6"}))
			Expect(order.ByDisruptionCost.Explain(picks[0], &picks[1])).To(HaveSuffix("goes before c0 (zone a has the most nodes, 3)"))
		},
		Entry("among idle nodes"),
		Entry("among nodes of DaemonSet pods", Running(Pod(Daemon))),
		Entry("among equally busy nodes", Busy),
	)

	It("counts a zone's busy nodes and earlier picks, but not the nodes that are leaving", func() {
		Expect(names(sorted(
			NewMachine("pool", "a-idle", Zone("a")),
			NewMachine("pool", "a-first", Zone("a"), Priority(1)),
			NewMachine("pool", "a-deleted", Zone("a"), Deleting),
			NewMachine("pool", "b-idle", Zone("b")),
			NewMachine("pool", "b-busy", Zone("b"), Busy),
		))).To(Equal([]string{"a-first", "b-idle", "a-idle", "b-busy"}))
	})
})
