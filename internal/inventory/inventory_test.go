package inventory_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func entry(options ...MachineOption) *inventory.Node {
	return ClusterOf(Pool("pool"), NewMachine("pool", "a", options...)).Inventory().Nodes[0]
}

var _ = Describe("A node's entry", func() {
	const priority = apis.DeprovisioningPriorityAnnotationKey

	DescribeTable("takes the priority",
		func(want int, options ...MachineOption) { Expect(entry(options...).Priority).To(BeEquivalentTo(want)) },
		Entry("from the Node", 5, OnNode(priority, "5")),
		Entry("from the NodeClaim first", -1, OnNode(priority, "5"), Priority(-1)),
		Entry("from the NodeClaim even if that says 0", 0, OnNode(priority, "5"), Priority(0)),
		Entry("from the NodeClaim even if that is unusable", 0, OnNode(priority, "5"), OnClaim(priority, "high")),
	)

	It("has no disruption-cost under a controller whose core lacks that", func() {
		c := ClusterOf(Pool("pool"), NewMachine("pool", "a", Running(Pod(Annotated(core.DisruptionCostKey, "2000000000")))))
		c.SortsBySavings = true
		Expect(c.Inventory().Nodes[0].DisruptionCost).To(Equal(entry(Busy).DisruptionCost))
	})

	DescribeTable("says whether the node is protected",
		func(want bool, options ...MachineOption) { Expect(entry(options...).Protected()).To(Equal(want)) },
		Entry("by its Node", true, DoNotDisrupt),
		Entry("by its NodeClaim", true, OnClaim(v1.DoNotDisruptAnnotationKey, "true"), Unlaunched),
		Entry("by a pod", true, Running(Pod(Protected))),
		Entry("by a DaemonSet's pod", true, Running(Pod(Protected, Daemon))),
		Entry("by a duration that is running", true, Running(Pod(Annotated(v1.DoNotDisruptAnnotationKey, "2m")))),
		Entry("not by one that has run out", false, Running(Pod(Annotated(v1.DoNotDisruptAnnotationKey, "30s")))),
		Entry("not by a finished pod", false, Running(Pod(Protected, Finished))),
	)

	It("says when a timed protection ends", func() {
		n := entry(Running(Pod(Annotated(v1.DoNotDisruptAnnotationKey, "5m"))))
		Expect(n.Protections[0].Until).To(Equal(Now.Add(4 * time.Minute)))
	})

	DescribeTable("says whether the node is leaving",
		func(want bool, options ...MachineOption) { Expect(entry(options...).Leaving()).To(Equal(want)) },
		Entry("deleted", true, Deleting),
		Entry("its Node deleted", true, func(m *Machine) { m.Node.DeletionTimestamp = new(metav1.NewTime(Now)) }),
		Entry("being replaced", true, Condition(v1.ConditionTypeDisruptionReason)),
		Entry("only rebooting", false, Condition(v1.ConditionTypeDisruptionReason), Condition(core.Rebooting)),
	)

	It("believes core's memory where the condition has been dropped", func() {
		objects := ClusterOf(Pool("pool"), NewMachine("pool", "a")).Objects()
		objects.Marked = sets.New("kwok://a")
		Expect(inventory.Build(CoreContext(), objects, inventory.Settings{}, Now).Pools["pool"].Active).To(BeEmpty())
	})

	It("leaves the objects as they were", func() {
		machine := NewMachine("pool", "a", Unlaunched)
		before := machine.Claim.DeepCopy()
		ClusterOf(Pool("pool"), machine).Inventory()
		Expect(machine.Claim).To(Equal(before))
	})

	type pdb = policyv1.PodDisruptionBudget
	with := func(change func(*pdb)) *pdb {
		budget := PDB("changed", "api")
		change(budget)
		return budget
	}
	roomy := with(func(b *pdb) { b.Status.DisruptionsAllowed = 1 })
	lenient := with(func(b *pdb) { b.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow) })
	unready := func(pod *corev1.Pod) {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
	}
	DescribeTable("counts the budgets that keep a pod from being evicted",
		func(want int, pod *corev1.Pod, pdbs ...*pdb) {
			cluster := ClusterOf(Pool("pool"), NewMachine("pool", "a", Running(pod)))
			cluster.PDBs = pdbs
			undrainable := cluster.Inventory().Nodes[0].Undrainable
			if want == 0 {
				Expect(undrainable).To(BeEmpty())
			} else {
				Expect(undrainable).To(ConsistOf(HaveField("PDBs", HaveLen(want))))
			}
		},
		Entry("one that allows none", 1, Pod(App("api")), PDB("api", "api")),
		Entry("one that allows some", 0, Pod(App("api")), roomy),
		Entry("two, whatever they allow", 2, Pod(App("api")), roomy, roomy),
		Entry("another app's", 0, Pod(App("web")), PDB("api", "api")),
		Entry("another namespace's", 0, Pod(App("api")), with(func(b *pdb) { b.Namespace = "shop" })),
		Entry("an empty selector", 1, Pod(), with(func(b *pdb) { b.Spec.Selector = &metav1.LabelSelector{} })),
		Entry("no selector", 0, Pod(), with(func(b *pdb) { b.Spec.Selector = nil })),
		Entry("AlwaysAllow and an unready pod", 0, Pod(App("api"), unready), lenient),
		Entry("AlwaysAllow and a healthy pod", 1, Pod(App("api")), lenient),
		Entry("a pod that a drain leaves alone", 0, Pod(App("api"), Mirror), PDB("api", "api")),
	)
})

var _ = Describe("The inventory of a large cluster", func() {
	It("gives each node its own pods, and lists ignored skip-reschedule pods in the order of their nodes", func() {
		preempting := InClass(PriorityClass(1000, corev1.PreemptLowerPriority))
		pods := lo.Times(1234, func(int) *corev1.Pod { return Pod(OfReplicaSet, SkipReschedule, preempting) })
		machines := lo.Map(pods, func(pod *corev1.Pod, i int) *Machine { return NewMachine("pool", fmt.Sprint("node", i), Running(pod)) })
		inv := ClusterOf(Pool("pool"), machines...).Inventory()
		for i, n := range inv.Nodes {
			Expect(n.Movable).To(Equal(machines[i].Pods))
		}
		Expect(inv.SkipIgnored).To(Equal(lo.FlatMap(machines, func(m *Machine, _ int) []*corev1.Pod { return m.Pods })))
	})
})
