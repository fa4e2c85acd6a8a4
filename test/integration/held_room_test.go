package integration

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// says returns what the controller says of a machine, once it may write to it again.
func (r rig) says(m *Machine) string {
	GinkgoHelper()
	clock.Step(15 * time.Second)
	r.explain()
	return conditionOf(m).Reason + ": " + conditionOf(m).Message
}

// draining adds a machine that somebody else has deleted.
func draining(pool, name string, options ...MachineOption) *Machine {
	GinkgoHelper()
	m := NewMachine(pool, name, options...)
	join(m)
	Expect(kube.Delete(ctx, m.Claim)).To(Succeed())
	return m
}

var _ = Describe("Held room", func() {
	// The API server stamps deletions with the real time.
	BeforeEach(func() { clock.SetTime(time.Now()) })

	It("names its group on the nodes that it keeps, which go within 5 minutes though the cap never frees", Label("wayout:waitForGroup"), func() {
		create(Pool("pool", ByRack), Pool("plain"), Pool("elsewhere"))
		singles := Alike(2, "plain", "single", Consolidatable)
		join(append(singles, member("a"), member("b"), member("c"))...)
		draining("elsewhere", "going")
		r, start := extended(cappedAt(3)), clock.Now()
		Expect(r.chosen()).To(BeEmpty())
		Expect(r.says(singles[0])).To(Equal("ParallelismLimitReached: Wanted gone: empty. Room under --max-scale-down-parallelism is held for " +
			"group example.com/rack=x of NodePool pool, whose 3 nodes go first and only together."))
		r.expectAdvice("single0", "waitForGroup")
		clock.SetTime(start.Add(3*time.Minute + 50*time.Second))
		Expect(r.chosen()).To(BeEmpty())
		clock.Step(10 * time.Second)
		r.seeGo("single0")
		Expect(clock.Since(start)).To(BeNumerically("<", 5*time.Minute))
	})

	It("keeps a static pool's busy nodes from overtaking an idle group of another pool", func() {
		create(Pool("pool", ByRack), Pool("static", Replicas(0)))
		join(Alike(6, "static", "busy", Busy)...)
		r := extended(cappedAt(3))
		r.reconcile("static.deprovisioning")
		first := lo.Filter(lo.ToSlicePtr(claims()), func(c *v1.NodeClaim, _ int) bool { return !c.DeletionTimestamp.IsZero() })
		Expect(first).To(HaveLen(3))
		join(member("a"), member("b"), member("c"))
		for _, claim := range first {
			r.lose(claim)
			remove(NewMachine("static", claim.Name).Node)
			r.synced().reconcile("static.deprovisioning")
			Expect(deleted()).NotTo(ContainElement(Not(BeElementOf(namesOf(first)))))
		}
		r.seeGo("a")
		Expect(deleted()).To(ConsistOf("a", "b", "c"))
	})

	DescribeTable("under a drift budget", func(groupPod string, started int) {
		clock.SetTime(Now)
		create(Pool("pool", ByRack, Budget("3"), ConsolidateAfter("Never")))
		join(append(Alike(4, "pool", "single", Drifted, Priority(-1)), NewMachine("pool", "first", Drifted, Priority(1)),
			member("a", Drifted, CPUs(8), using(groupPod)), member("b", Drifted), member("c", Drifted))...)
		r := extended()
		Expect(r.chosen()).To(ConsistOf("first"))
		Expect(slices.Concat(r.chosen(), r.chosen(), r.chosen())).To(HaveLen(started))
	},
		Entry("is kept for a group that could go", "1", 0),
		Entry("is not kept for a group with a pod that fits nowhere", "7500m", 2),
	)
})

var _ = It("A static pool steers new pods off the chosen nodes that wait for the cap, before the first goes", func() {
	pool := Pool("pool", Replicas(2))
	create(pool)
	join(append(Alike(3, "pool", "chosen", Busy, Priority(1)), Alike(2, "pool", "kept", Busy)...)...)
	var steeredAtDelete []string
	r := extendedOn(onDelete(func(_ client.Object, proceed func() error) error {
		steeredAtDelete = tainted(inventory.Steered)
		return proceed()
	}), cappedAt(1))
	r.reconcile("static.deprovisioning")
	Expect(deleted()).To(HaveLen(1))
	waiting := lo.Without([]string{"chosen0", "chosen1", "chosen2"}, deleted()...)
	Expect(steeredAtDelete).To(ConsistOf(waiting))
	r.complete()
	Expect(tainted(inventory.Steered)).To(ConsistOf(waiting))
	scale(pool, 4)
	r.complete()
	Expect(tainted(inventory.Steered)).To(BeEmpty())
})

var _ = Describe("Beside a pool with priorities, a pool without keys", func() {
	// Core's multi-node search takes the nodes that save most together, and replaces them. A walk would try one by one.
	plainNodes := func() []*Machine { return Alike(3, "plain", "plain", Consolidatable, Cordoned, using("1")) }
	BeforeEach(func() {
		// The one type on offer costs more than one node and less than two, so only a merge saves anything.
		oneType := Require(corev1.LabelInstanceTypeStable, "s-4x-amd64-linux")
		create(Pool("pool", oneType), Pool("plain", oneType))
	})

	It("gets the command that stock would give it", func() {
		join(append(plainNodes(), NewMachine("pool", "full", Consolidatable, using("3900m"), Priority(5)))...)
		simulations := func(r func(client.Client) rig) (commands []*coredisruption.Command, count int) {
			return r(client.NewDryRunClient(onSimulation(func() { count++ }))).disrupt(), count
		}
		annotate(NewMachine("pool", "full").Node, v1.DoNotDisruptAnnotationKey, "true")
		want, stockCount := simulations(stockOn)
		unannotate(NewMachine("pool", "full").Node, v1.DoNotDisruptAnnotationKey)
		got, count := simulations(func(c client.Client) rig { return extendedOn(c) })
		Expect(want).To(ConsistOf(HaveField("Candidates", HaveLen(3))))
		Expect(got).To(ConsistOf(And(HaveField("Candidates", HaveLen(3)), HaveField("ConsolidationType()", want[0].ConsolidationType()))))
		Expect(count).To(Equal(stockCount+1), "one more for the node with a priority")
	})

	DescribeTable("yields by priority", func(priority int, first string) {
		join(NewMachine("plain", "plain", Consolidatable, Busy), NewMachine("pool", "keyed", Consolidatable, Busy, Priority(priority)), anchor())
		Expect(extended().chosen()).To(ConsistOf(first))
	}, Entry("to a higher one", 1, "keyed"), Entry("but not to a lower one", -1, "plain"))
})
