package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("The replace key", func() {
	BeforeEach(func() { startKarpenter() })

	DescribeTable("is taken back while the replacement boots, and replaces only the node that keeps it", func(kind poolKind) {
		const boot = 10 * time.Second
		nodes := poolOf(kind, 2)
		spared, replaced := nodes[0], nodes[1]
		occupy(nodes)
		web := watchApp("web", len(nodes))
		bootIn(boot)
		edit("pool", Budget("1"))

		kubectl("annotate node %s %s=true", spared.node, apis.ReplaceAnnotationKey)
		Eventually(history.Launched).WithPolling(100 * time.Millisecond).Should(HaveLen(3))
		kubectl("annotate node %s %s-", spared.node, apis.ReplaceAnnotationKey)
		Eventually(nodeOf).WithArguments(spared).Should(HaveField("Spec.Taints", BeEmpty()))
		Eventually(conditionOf(spared, v1.ConditionTypeDrifted)).Should(BeEmpty())
		Consistently(history.Removed, boot).ShouldNot(ContainElement(BeElementOf(claimsOf(nodes...))))

		// A request that was taken back is no failed launch, so the next does not wait for a back-off.
		kubectl("annotate nodeclaim %s %s=true", replaced.claim, apis.ReplaceAnnotationKey)
		Eventually(history.Removed, "50s").Should(ContainElement(replaced.claim))
		Expect(settled("pool", len(nodes))).To(And(ContainElement(spared), Not(ContainElement(replaced))))
		expectRunning("web", len(nodes))
		Expect(web.Pods()).To(Equal(len(nodes) + 1))
	},
		Entry("in a static pool", staticKind),
		Entry("in a dynamic pool", longRollout, dynamicKind),
	)

	DescribeTable("closes a member's whole group for a job, reopens it when taken back, and outlasts kill -9 and a failed launch", longRollout, func(kind poolKind) {
		nodes := poolOf(kind, 3, ByRack)
		rack, other := nodes[:2], nodes[2]
		intoRack(rack...)
		occupy(nodes)
		j := startJob(on(rack[1]), OnCompletion)
		bootIn(8 * time.Second)
		rollout := watchRollout(nodes)
		edit("pool", Budget("100%"))

		kubectl("annotate nodeclaim %s %s=true", rack[0].claim, apis.ReplaceAnnotationKey)
		expectClosed(rack...)
		expectBlocked(rack[1], apis.ReasonAwaitingCompletion, "with its group: replacement requested")
		kubectl("annotate nodeclaim %s %s-", rack[0].claim, apis.ReplaceAnnotationKey)
		Eventually(nodesThatAre).WithArguments(inventory.Closed).Should(BeEmpty())

		restartKarpenter(func() { kubectl("annotate node %s %s=true", rack[0].node, apis.ReplaceAnnotationKey) })
		expectClosed(rack...)
		Expect(rollout.Begun()).To(BeEmpty())
		j.succeed()
		loseLaunch(len(nodes))
		Consistently(history.Removed, 8*time.Second).ShouldNot(ContainElement(BeElementOf(claimsOf(nodes...))))
		expectGone(rack...)
		Expect(settled("pool", len(nodes))).To(ContainElement(other))
		Expect(rollout.Begun()).To(ConsistOf(rack))
		expectRunning("web", len(nodes))
	}, inBothKinds)
})
