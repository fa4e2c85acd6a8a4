package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("Skip-reschedule pods", func() {
	BeforeEach(func() { startKarpenter() })

	It("earn no replacement, but a PDB still holds them", func() {
		nodes := dynamicPool("pool", 4)
		for _, m := range nodes[1:] {
			place(m, SkipReschedule, CPU("2400m"))
		}
		place(nodes[0], SkipReschedule, CPU("2400m"), App("held"))
		create(PDB("held", "held"))
		edit("pool", Budget("100%"))
		Expect(settled("pool", 1)).To(ConsistOf(nodes[0]))
		Expect(history.Launched()).To(HaveLen(4))

		// Those pods were evicted before the provisioner looked. It does see the pods of a drain that the PDB holds up,
		// and launches a node for the ordinary one alone.
		place(nodes[0], CPU("1"), App("held"))
		kubectl("delete nodeclaim --wait=false %s", nodes[0].claim)
		Eventually(claims).Should(ConsistOf(
			HaveField("Name", nodes[0].claim),
			HaveField("Spec.Resources.Requests", HaveKeyWithValue(corev1.ResourceCPU, BeComparableTo(resource.MustParse("1")))),
		))
	})

	It("of a Deployment let their node go, and wait for spare room instead of buying another", func() {
		only := dynamicPool("pool", 1)[0]
		create(deployment("filler", 1, SkipReschedule))
		Eventually(podsOf("filler")).Should(ConsistOf(beRunning))
		edit("pool", Budget("100%"))
		expectGone(only)
		Eventually(events(apis.EventWaitingForSpareRoom)).ShouldNot(BeEmpty())
		// Longer than the provisioner's longest batch.
		Consistently(history.Launched, 12*time.Second).Should(HaveLen(1))
		Expect(podsOf("filler")()).To(ConsistOf(HaveField("Status.Phase", corev1.PodPending)))

		create(deployment("paying", 1))
		Eventually(podsOf("filler")).Should(ConsistOf(beRunning))
		Expect(history.Launched()).To(HaveLen(2))
	})

	It("leave consolidateAfter running, where ordinary short pods keep a node for ever", longVariant, func() {
		nodes := dynamicPool("pool", 2, ConsolidateAfter("30s"), Policy(v1.ConsolidationPolicyWhenEmpty))
		edit("pool", Budget("100%"))
		Eventually(func() []string {
			place(nodes[0], lasting(time.Second))
			place(nodes[1], lasting(time.Second), SkipReschedule)
			return history.Removed()
		}).WithPolling(5 * time.Second).Should(ConsistOf(nodes[1].claim))
	})
})
