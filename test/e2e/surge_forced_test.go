package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// interrupt does what a provider does when the cloud gives notice for a machine.
func interrupt(m machine, reason string) {
	GinkgoHelper()
	claim := lo.Must(lo.Find(claims(), func(claim v1.NodeClaim) bool { return claim.Name == m.claim }))
	create(Notice(&claim, reason))
	kubectl("delete nodeclaim %s --wait=false", m.claim)
	create(Notice(&claim, "TerminatingOnInterruption"))
}

// breakDown gives the node a fault that the KWOK provider tolerates for 30 seconds.
func breakDown(m machine) {
	GinkgoHelper()
	NeedsCore("v1.15", "a fault that KWOK soon repairs")
	kubectl(`patch node %s --subresource=status -p {"status":{"conditions":[{"type":%q,"status":"True","reason":"Broken","lastTransitionTime":%q}]}}`,
		m.node, "KWOKUnhealthy", time.Now().UTC().Format(time.RFC3339))
}

var _ = Describe("A drain that Karpenter has not chosen surges too", func() {
	BeforeEach(func() { startKarpenter(surgeFlag) })

	It("after kubectl delete, under each form of PDB", onEachCore, func() {
		old := poolOf(dynamicKind, 1)
		services := underEachPDB(Surging)
		kubectl("delete node %s --wait=false", old[0].node)
		expectMoved(old, services...)
		Expect(history.Launched()).To(HaveLen(2))
		Expect(surgesCounted()).To(ConsistOf(counted("succeeded", 4)))
	})

	It("after expiry", longSurge, func() {
		old := poolOf(dynamicKind, 1, expiringAfter("50s"))
		web := serve("web", nil, Surging)
		dynamicPool("other", 1)
		expectMoved(old, web)
	})

	DescribeTable("but no longer than", longSurge, func(limit PoolOption) {
		old := poolOf(dynamicKind, 1, limit)
		web := serve("web", nil, Surging, neverReady, func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(1)) })
		kubectl("delete nodeclaim %s --wait=false", old[0].claim)
		Consistently(web.Gaps, 15*time.Second).Should(BeZero())
		Eventually(web.Gaps, time.Minute).Should(Equal(1))
		expectGone(old...)
	}, Entry("max-surge-wait", waitingAtMost(30*time.Second)), Entry("its terminationGracePeriod", TemplateGrace(30*time.Second)))
})

var _ = Describe("A surge is not waited for", longSurge, func() {
	BeforeEach(func() { startKarpenter(surgeFlag, "--feature-gates=NodeRepair=true") })

	expectEvictedFirst := func(old machine, web *service) {
		GinkgoHelper()
		expectGone(old)
		Eventually(web.Gaps).Should(Equal(1))
		web.expectOwned(1)
	}

	DescribeTable("by", func(force func(machine)) {
		old := poolOf(dynamicKind, 1)
		web := serve("web", nil, Surging)
		edit("pool", Budget("100%"))
		force(old[0])
		expectEvictedFirst(old[0], web)
		Expect(events(apis.EventSurgeStarted)()).To(BeEmpty())
	}, Entry("an interruption", func(m machine) { interrupt(m, "InstanceUnhealthy") }), Entry("repair", breakDown))

	It("by an interruption that comes while it is under way", func() {
		old := poolOf(dynamicKind, 1, waitingAtMost(time.Hour))
		web := serve("web", nil, Surging, Annotated(startTimeKey, "1h"))
		edit("pool", NewTemplate, Budget("100%"))
		web.successor()
		interrupt(old[0], "SpotInterrupted")
		expectEvictedFirst(old[0], web)
	})
})
