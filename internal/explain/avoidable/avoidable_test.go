package avoidable_test

import (
	"fmt"
	"math"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"pgregory.net/rapid"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/explain/avoidable"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func TestAvoidable(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Avoidable cost")
}

func node(name string, options ...MachineOption) *Machine {
	return NewMachine("pool", name, append(options, Consolidatable)...)
}

// holding gives a node one protected pod of so many CPUs.
func holding(cpus int) MachineOption { return Running(Pod(Protected, CPU(fmt.Sprint(cpus)))) }

func reportsOf(c Cluster) []explain.Report {
	c.PDBs = []*policyv1.PodDisruptionBudget{PDB("held", "held")}
	return explain.Reports(decide.Decide(c.Inventory(), decide.Observed{}))
}

// A node costs 1 an hour for each CPU.
func price(n *inventory.Node) float64 { return float64(n.Claim.Status.Capacity.Cpu().Value()) }

func used(n *inventory.Node) float64 {
	return lo.SumBy(n.Pods, func(pod *corev1.Pod) float64 {
		return pod.Spec.Containers[0].Resources.Requests.Cpu().AsApproximateFloat64()
	})
}

// estimate pours the vacated nodes' CPUs into the others' spare room, and the rest into new nodes of 4.
func estimate(c Cluster) (figures map[string]float64, simulations int) {
	reports, figures := reportsOf(c), map[string]float64{}
	e := avoidable.Estimator{
		Price: price, Order: order.Weighing(&inventory.Inventory{}, func(n *inventory.Node) inventory.Weight { return inventory.Weight{DisruptionCost: used(n)} }).Method(),
		Place: func(vacated []*inventory.Node) (avoidable.Placement, error) {
			simulations++
			short := lo.SumBy(reports, func(r explain.Report) float64 { return used(r.Node) - price(r.Node) }) + lo.SumBy(vacated, price)
			launches := int(math.Ceil(max(0, short) / 4))
			return avoidable.Placement{NewNodes: launches, SpotNodes: launches, Price: 4 * float64(launches)}, nil
		},
		Found: func(n *inventory.Node, cost marks.AvoidableCost) { figures[n.Name()] = cost.PerHour },
	}
	lo.Must0(e.Run(reports))
	return figures, simulations
}

type figures = map[string]float64

var _ = Describe("The avoidable cost", func() {
	spot := Labeled(v1.CapacityTypeLabelKey, v1.CapacityTypeSpot)

	DescribeTable("of", func(want figures, pool *v1.NodePool, machines ...*Machine) {
		Expect(lo.T2(estimate(ClusterOf(pool, machines...))).A).To(Equal(want))
	},
		Entry("a node whose pods fit elsewhere is its price", figures{"a": 4}, Pool("pool"), node("a", holding(1)), node("b", Running(Pod(CPU("3"))))),
		Entry("a node that is needed anyway is nothing", figures{"a": 0}, Pool("pool"), node("a", holding(2)), node("b", Running(Pod(CPU("3"))))),
		Entry("two that could hold each other's pods is one's", figures{"a": 4, "b": 0}, Pool("pool"), node("a", holding(1)), node("b", holding(2))),
		Entry("those two goes to the higher priority", figures{"a": 0, "b": 4}, Pool("pool"), node("a", holding(1)), node("b", holding(2), Priority(1))),
		Entry("an oversized node is the difference", figures{"a": 12}, Pool("pool"), node("a", CPUs(16), holding(3))),
		Entry("one that would need two new nodes is nothing", figures{"a": 0}, Pool("pool"), node("a", CPUs(16), holding(5))),
		Entry("an oversized spot node is nothing without the gate", figures{"a": 0}, Pool("pool"), node("a", CPUs(16), spot, holding(3))),
		Entry("a node whose room would be on one that is going is nothing", figures{"a": 0}, Pool("pool"), node("a", holding(1)), node("b")),
		Entry("nodes above a floor stops at the floor", figures{"a": 4, "b": 0, "c": 0}, Pool("pool", Key(apis.MinNodesAnnotationKey, "2")),
			node("a", DoNotDisrupt), node("b", DoNotDisrupt), node("c", DoNotDisrupt)),
		Entry("a static pool at its replicas is not asked", figures{}, Pool("pool", Replicas(2)), node("a", holding(1)), node("b", holding(1))),
		Entry("a static pool's surplus is its price", figures{"a": 4}, Pool("pool", Replicas(1)), node("a", Working, Priority(1)), node("b")),
		Entry("a held drain is its price", figures{"a": 4}, Pool("pool"), node("a", Deleting, holding(3)), node("b", Busy)),
		Entry("a group is that of all its members", figures{"a": 4, "b": 4}, Pool("pool", ByRack), node("a", Rack("x"), holding(1)), node("b", Rack("x")), node("c", Busy)),
	)

	It("takes few simulations for many spare nodes", func() {
		found, simulations := estimate(ClusterOf(Pool("pool"), Alike(200, "pool", "n", Consolidatable, DoNotDisrupt)...))
		Expect(found).To(And(HaveLen(200), HaveEach(4.0)))
		Expect(simulations).To(BeNumerically("<", 12))
	})

	It("never adds up to more than the cluster can spare, and is shared out in full", func() {
		Property(func(t *rapid.T, g Gomega) {
			c := ClusterOf(Pool("pool", rapid.SliceOfN(rapid.SampledFrom([]PoolOption{ByRack, Budget("0"), Key(apis.MinNodesAnnotationKey, "2")}), 0, 2).Draw(t, "pool")...))
			for i := range rapid.IntRange(1, 9).Draw(t, "nodes") {
				c.Machines = append(c.Machines, node(fmt.Sprint("n", i), rapid.SliceOfN(rapid.SampledFrom([]MachineOption{
					holding(1), Running(Pod(CPU("1"))), Running(Pod(CPU("1"), App("held"))), DoNotDisrupt, CPUs(8), Rack("x"), Priority(1),
				}), 0, 4).Draw(t, "traits")...))
			}
			found, _ := estimate(c)
			nodes := c.Inventory().Nodes
			g.Expect(lo.Sum(lo.Values(found))).To(BeNumerically("<=", lo.SumBy(nodes, price)-lo.SumBy(nodes, used)+1e-4))
			for _, n := range nodes {
				g.Expect(found[n.Name()]).To(And(BeNumerically(">=", 0), BeNumerically("<=", price(n))))
				n.Claim.Annotations[marks.AvoidableCostAnnotationKey] = fmt.Sprintf(`{"perHour":%v}`, found[n.Name()])
			}
			charged := lo.SumBy(avoidable.Charges(avoidable.Suspects(reportsOf(c))), func(c avoidable.Charge) float64 { return c.PerHour })
			g.Expect(charged).To(BeNumerically("~", lo.Sum(lo.Values(found)), 1e-9))
		})
	})

	DescribeTable("is charged", func(want figures, pool *v1.NodePool, machines ...*Machine) {
		for _, m := range machines {
			OnClaim(marks.AvoidableCostAnnotationKey, `{"perHour":4}`)(m)
		}
		Expect(lo.SliceToMap(avoidable.Charges(avoidable.Suspects(reportsOf(ClusterOf(pool, machines...)))), func(c avoidable.Charge) (string, float64) {
			return fmt.Sprint(c.Reason, " ", c.Object), c.PerHour
		})).To(Equal(want))
	},
		Entry("equally to the blockers, and then to their pods", figures{"DoNotDisruptPod default/a-0": 1, "DoNotDisruptPod default/a-1": 1, "PodDisruptionBudget default/a-2": 2},
			Pool("pool"), node("a", holding(1), holding(1), Running(Pod(App("held"))))),
		Entry("for a whole group to the member's pod that keeps it", figures{"DoNotDisruptPod default/a-0": 8}, Pool("pool", ByRack), node("a", Rack("x"), holding(1)), node("b", Rack("x"))),
		Entry("to the pool for its budget", figures{"BudgetExhausted pool": 4}, Pool("pool", Budget("0")), node("a")),
		Entry("to nobody once the node is free", figures{}, Pool("pool"), node("a", Busy)),
		Entry("to nobody once the pool needs the node", figures{}, Pool("pool", Key(apis.MinNodesAnnotationKey, "1")), node("a", holding(1))),
	)
})
