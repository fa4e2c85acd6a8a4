package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	kwok "sigs.k8s.io/karpenter/kwok/cloudprovider"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// interrupt does what a provider does when the cloud gives notice for a machine.
func interrupt(m machine) {
	GinkgoHelper()
	kubectl("delete nodeclaim %s --wait=false", m.claim)
}

// breakDown gives the node a fault that the KWOK provider tolerates for 30 seconds.
func breakDown(m machine) {
	GinkgoHelper()
	kubectl(`patch node %s --subresource=status -p {"status":{"conditions":[{"type":%q,"status":"True","reason":"Broken","lastTransitionTime":%q}]}}`,
		m.node, kwok.KWOKUnhealthyCondition, time.Now().UTC().Format(time.RFC3339))
}

var _ = Describe("A surge is not waited for", longSurge, func() {
	BeforeEach(func() { startKarpenter(surgeFlag, "--feature-gates=NodeRepair=true") })

	expectEvictedFirst := func(old machine, web *service) {
		GinkgoHelper()
		expectGone(old)
		Eventually(web.Gaps).Should(Equal(1))
		web.expectOwned(1)
	}

	It("by expiry", func() {
		old := poolOf(dynamicKind, 1, expiringAfter("50s"))
		web := serve("web", nil, Surging)
		expectEvictedFirst(old[0], web)
		Expect(events(apis.EventSurgeStarted)()).To(BeEmpty())
	})

	DescribeTable("by", func(force func(machine)) {
		old := poolOf(dynamicKind, 1)
		web := serve("web", nil, Surging)
		edit("pool", Budget("100%"))
		force(old[0])
		expectEvictedFirst(old[0], web)
		Expect(events(apis.EventSurgeStarted)()).To(BeEmpty())
	}, Entry("an interruption", interrupt), Entry("repair", breakDown))

	It("by an interruption that comes while it is under way", func() {
		old := poolOf(dynamicKind, 1, waitingAtMost(time.Hour))
		web := serve("web", nil, Surging, Annotated(startTimeKey, "1h"))
		edit("pool", NewTemplate, Budget("100%"))
		web.successor()
		interrupt(old[0])
		expectEvictedFirst(old[0], web)
	})
})
