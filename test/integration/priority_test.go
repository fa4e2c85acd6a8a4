package integration

import (
	"fmt"
	"math/bits"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func using(cpu string) MachineOption { return Running(Pod(CPU(cpu))) }

// anchor is a node that stays, with room for others' pods.
func anchor(options ...MachineOption) *Machine {
	return NewMachine("pool", "anchor", append(options, DoNotDisrupt)...)
}

// ranked returns consolidatable machines, the first with the highest priority.
func ranked(count int, options ...MachineOption) []*Machine {
	return lo.Times(count, func(i int) *Machine {
		return NewMachine("pool", fmt.Sprint("n", i), append(options, Consolidatable, Priority(count-i))...)
	})
}

var _ = Describe("Priority in a dynamic pool", func() {
	DescribeTable("decides, as last annotated, which node goes first under",
		func(pool *v1.NodePool, reason, consolidationType string, options ...MachineOption) {
			create(pool)
			machines := ranked(3, options...)
			join(append(machines, anchor(Busy))...)
			r := extendedOn(client.NewDryRunClient(kube))
			Expect(r.chosen()).To(ConsistOf("n0"))
			annotate(machines[2].Claim, apis.DeprovisioningPriorityAnnotationKey, "50")
			commands := extended().disrupt()
			Expect(commands).To(HaveLen(1))
			Expect(commands[0].SourceNodeNames()).To(ConsistOf("n2"))
			Expect(commands[0].ConsolidationType()).To(Equal(consolidationType))
			Expect(published(apis.EventScaleDownSelected)).To(ContainElement(
				MatchRegexp(`^NodeClaim/n2: Chosen %s. Its rank: priority 50, .*; goes before n0 \(priority 3, `, reason)))
		},
		Entry("WhenEmpty", Pool("pool", Budget("1"), Policy(v1.ConsolidationPolicyWhenEmpty)), "for removal, as no pod needs the node", "empty"),
		Entry("WhenEmptyOrUnderutilized", Pool("pool", Budget("1")), "for consolidation", "single", Busy),
		Entry("Balanced", Pool("pool", Budget("1"), Policy(v1.ConsolidationPolicyBalanced)), "for consolidation", "single", Busy),
		Entry("drift", Pool("pool", Budget("1")), "to be replaced for drift", "", Busy, Drifted),
		Entry("static drift", Pool("pool", Budget("1"), Replicas(4)), "to be replaced for drift", "", Drifted),
	)

	It("makes no node eligible, and overrides neither a PDB, the simulation nor Balanced", func() {
		create(Pool("pool", Policy(v1.ConsolidationPolicyBalanced)), PDB("held", "held"))
		costly := lo.Times(4, func(int) MachineOption { return Running(Pod(Annotated(corev1.PodDeletionCost, "2000000000"))) })
		join(
			NewMachine("pool", "recent", Busy, Priority(9)),
			NewMachine("pool", "held", Consolidatable, Running(Pod(App("held"))), Priority(8)),
			NewMachine("pool", "full", Consolidatable, using("3950m"), Priority(7)),
			NewMachine("pool", "costly", append(costly, Consolidatable, using("100m"), Priority(6))...),
		)
		Expect(extended().chosen()).To(BeEmpty())
	})

	It("still merges two nodes of different priority that can only merge", func() {
		create(Pool("pool", Require(corev1.LabelInstanceTypeStable, "s-4x-amd64-linux")))
		// Neither takes the other's pod, and the only type on offer costs more than one of them and less than both.
		join(ranked(2, using("1"), Cordoned)...)
		commands := extended().disrupt()
		Expect(commands).To(ConsistOf(And(HaveField("Candidates", HaveLen(2)), HaveField("Replacements", HaveLen(1)))))
	})

	It("removes 200 nodes with 200 priorities many to a command, the highest first", longVariant, func() {
		create(Pool("pool"))
		join(append(ranked(200, using("10m")), anchor(CPUs(8)))...)
		simulations := 0
		chosen := extendedOn(client.NewDryRunClient(onSimulation(func() { simulations++ }))).chosen()
		Expect(chosen).To(ConsistOf(lo.Times(100, func(i int) string { return fmt.Sprint("n", i) })))
		Expect(simulations).To(BeNumerically("<=", 1+bits.Len(100)+1), "the first node, the bisection and the validation")
	})

	It("simulates once a node and bisects once when nothing can go, and then not until core's refresh", func() {
		create(Pool("pool"))
		join(ranked(8, using("3"))...)
		simulations := 0
		r := extendedOn(onSimulation(func() { simulations++ }))
		Expect(r.chosen()).To(BeEmpty())
		Expect(simulations).To(BeNumerically("~", 8+2, 1))
		simulations = 0
		clock.Step(4 * time.Minute)
		Expect(r.chosen()).To(BeEmpty())
		Expect(simulations).To(BeZero())
		clock.Step(time.Minute)
		Expect(r.chosen()).To(BeEmpty())
		Expect(simulations).NotTo(BeZero())
	})

	It("reaches a removable node at the end of a list too long for one pass", func() {
		create(Pool("pool"))
		join(append(ranked(10, using("3")), NewMachine("pool", "last", Consolidatable, Busy, Cordoned))...)
		r := extendedOn(onSimulation(func() { clock.Step(time.Minute) }))
		Expect(r.chosen()).To(BeEmpty())
		Expect(r.chosen()).To(BeEmpty())
		Expect(r.chosen()).To(ConsistOf("last"))
	})

	DescribeTable("does not let a pool whose launches fail starve another's drift",
		func(options ...PoolOption) {
			create(Pool("failing", options...), Pool("pool", ConsolidateAfter("Never")))
			inFailing := func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{v1.NodePoolLabelKey: "failing"} }
			join(NewMachine("failing", "urgent", Drifted, Running(Pod(inFailing)), Priority(100)), NewMachine("pool", "other", Drifted, Priority(-1)))
			r := extendedOn(refusingLaunchesIn("failing"))
			Expect(r.loop().Reconcile(ctx)).Error().To(MatchError(ContainSubstring("no quota")))
			Expect(r.synced().chosen()).To(ConsistOf("other"))
		},
		Entry("a dynamic one"),
		Entry("a static one", Replicas(1)),
	)
})
