package e2e

import (
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var atomicPool = Key(apis.AtomicScaleDownAnnotationKey, "true")

func intoRack(machines ...machine) {
	GinkgoHelper()
	kubectl("label nodeclaim %s %s=x", strings.Join(claimsOf(machines...), " "), RackLabel)
}

var _ = Describe("Groups and the cap", func() {
	DescribeTable("give a group of 3 and two singles under a cap of 5, where the group is listed",
		func(groupFirst bool) {
			startKarpenter("--max-scale-down-parallelism=5")
			nodes := dynamicPool("pool", 6, ByRack)
			if !groupFirst {
				slices.Reverse(nodes)
			}
			intoRack(nodes[:3]...)
			edit("pool", Budget("100%"))
			expectGone(nodes...)
			Expect(history.Removed()[:5]).To(ContainElements(claimsOf(nodes[:3]...)))
			Expect(history.Peak()).To(Equal(5))
		},
		Entry("first", true),
		Entry("last", longVariant, false),
	)

	DescribeTable("finish a group after kill -9 between two deletes, though nothing wants it gone any more, in",
		func(build func() []machine, trigger, regret PoolOption) {
			startKarpenter()
			nodes := build()
			intoRack(nodes...)
			relent := refuseToDelete(nodes[1])
			edit("pool", trigger)
			Eventually(history.Removed).Should(ConsistOf(nodes[0].claim))
			restartKarpenter(func() {
				relent()
				edit("pool", regret)
			})
			expectGone(nodes...)
			Expect(recordOf(nodes[1], v1alpha1.PhaseRemoved).Name).To(Equal(recordOf(nodes[0], v1alpha1.PhaseRemoved).Name))
		},
		Entry("a static pool", func() []machine { return staticPool(2, ByRack) }, Replicas(0), Replicas(2)),
		Entry("a dynamic pool", func() []machine { return dynamicPool("pool", 2, ByRack) }, Budget("100%"), Budget("0")),
	)

	DescribeTable("close a drifted group whole while its members keep getting jobs, and replace it, in", func(build func() []machine) {
		startKarpenter()
		nodes := build()
		// No job fits on this member, so it can only be closed for its group's sake.
		place(nodes[0], SkipReschedule, CPU("3900m"))
		stream := newJob(OnCompletion, lasting(12*time.Second), inPool("pool"))
		stream.Spec.Parallelism, stream.Spec.Completions = new(int32(2)), new(int32(1000))
		create(stream.Job)
		Eventually(stream.status).Should(HaveField("Succeeded", BeNumerically(">=", 2)))
		edit("pool", NewTemplate, Budget("3"))
		Eventually(nodesThatAre).WithArguments(inventory.Closed).Should(ConsistOf(lo.Map(nodes, func(m machine, _ int) string { return m.node })))
		expectGone(nodes...)
		Expect(history.Removed()).To(ConsistOf(claimsOf(nodes...)))
		Eventually(stream.pods).Should(ContainElement(beRunning))
		Expect(stream.status().Failed).To(BeZero())
	},
		Entry("an atomic static pool", longVariant, func() []machine { return staticPool(3, atomicPool) }),
		Entry("an atomic dynamic pool", func() []machine { return dynamicPool("pool", 3, atomicPool, ConsolidateAfter("Never")) }),
	)

	It("hold the cap while static scale-down and consolidation run at once", longVariant, func() {
		startKarpenter("--max-scale-down-parallelism=2")
		anchorWithRoom()
		static, dynamic := staticPool(7), dynamicPool("dynamic", 3)
		for _, m := range dynamic {
			place(m)
		}
		// One slow drain leaves a single place for the rest to compete for.
		place(static[0], Annotated("pod-delete.stage.kwok.x-k8s.io/delay", "25s"))
		prioritize(1, static[0])
		edit("dynamic", Budget("100%"))
		kubectl("scale nodepool pool --replicas=0")
		expectGone(slices.Concat(static, dynamic)...)
		Expect(history.Peak()).To(Equal(2))
	})
})
