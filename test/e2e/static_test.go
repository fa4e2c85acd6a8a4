package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A static pool", func() {
	BeforeEach(func() { startKarpenter() })

	It("gives up its cordoned nodes and launches nothing", func() {
		nodes := staticPool(4)
		kubectl("cordon %s %s", nodes[1].node, nodes[3].node)
		kubectl("scale nodepool pool --replicas=2")
		Expect(settled("pool", 2)).To(ConsistOf(nodes[0], nodes[2]))
		Expect(history.Launched()).To(HaveLen(4))
		Eventually(events(apis.EventScaleDownSelected)).Should(ContainElement(
			HavePrefix("NodeClaim/%s: Chosen to scale NodePool pool to 2: cordoned; goes before", nodes[1].claim)))
	})

	It("gives up the replacements of nodes that were deleted just before the scale", func() {
		nodes := staticPool(4)
		// Age counts in whole seconds.
		Eventually(time.Now).Should(BeTemporally(">", time.Now().Add(time.Second)))
		kubectl("delete nodeclaim --wait=false %s %s", nodes[0].claim, nodes[1].claim)
		Eventually(history.Launched).Should(HaveLen(6))
		kubectl("scale nodepool pool --replicas=2")
		Expect(settled("pool", 2)).To(ConsistOf(nodes[2], nodes[3]))
	})

	It("keeps a do-not-disrupt node, even with the highest priority", func() {
		nodes := staticPool(3)
		kubectl("annotate node %s karpenter.sh/do-not-disrupt=true karpenter.sh/deprovisioning-priority=100", nodes[0].node)
		kubectl("scale nodepool pool --replicas=1")
		Expect(settled("pool", 1)).To(ConsistOf(nodes[0]))
	})

	It("waits for a marked node whose job has do-not-disrupt, and takes no other", func() {
		nodes := staticPool(2)
		marked, other := nodes[0], nodes[1]
		training := startJob(on(marked), OnCompletion, Protected)
		kubectl("annotate nodeclaim %s %s=true", marked.claim, apis.RemoveAnnotationKey)
		kubectl("scale nodepool pool --replicas=1")
		Consistently(history.Removed).Should(BeEmpty())
		Eventually(func() string { return kubectl("get nodepool pool -o jsonpath={.status.conditions}") }).
			Should(ContainSubstring("has marked must wait for do-not-disrupt"))

		kubectl("annotate pod %s %s=0s --overwrite", training.pods()[0].Name, runTimeKey)
		Expect(settled("pool", 1)).To(ConsistOf(other))
		Eventually(training.status).Should(HaveField("Succeeded", BeEquivalentTo(1)))
		Expect(history.Launched()).To(HaveLen(2))
	})

	It("keeps a node in each zone", func() {
		create(Pool("pool", Replicas(0)))
		// The provider picks zones at random, so offer one at a time. The zero budget keeps drift out of it.
		for i, zone := range []string{ZoneA, ZoneB, ZoneC} {
			edit("pool", Require(corev1.LabelTopologyZone, zone), Replicas(2*i+2), Budget("0"))
			settled("pool", 2*i+2)
		}
		// A drifted node goes first whatever its zone, so every zone must be right again.
		drifted := func() int {
			return lo.CountBy(claims(), func(claim v1.NodeClaim) bool { return inventory.IsTrue(&claim, v1.ConditionTypeDrifted) })
		}
		Eventually(drifted).Should(Equal(4))
		edit("pool", Require(corev1.LabelTopologyZone, ZoneA, ZoneB, ZoneC))
		Eventually(drifted).Should(BeZero())
		kubectl("scale nodepool pool --replicas=3")
		Expect(lo.Map(settled("pool", 3), func(m machine, _ int) string { return m.zone })).To(ConsistOf(ZoneA, ZoneB, ZoneC))
	})

	It("gives up only empty nodes when it was scaled while the controller was down", func() {
		nodes := staticPool(40)
		busy, idle := lo.FilterReject(nodes, func(_ machine, i int) bool { return i%2 == 0 })
		for _, m := range busy {
			place(m)
		}
		restartKarpenter(func() { kubectl("scale nodepool pool --replicas=20") })
		// How soon is a figure of "make bench". That it needs no synced state of core's is the next spec.
		Expect(settled("pool", 20)).To(ConsistOf(busy))
		Eventually(history.Removed).Should(ConsistOf(claimsOf(idle...)))
		Expect(history.Launched()).To(HaveLen(40))
	})

	It("shrinks while another pool cannot launch", func() {
		nodes := staticPool(2)
		// The provider fails every launch of a NodeClaim that names no instance type, and core keeps trying.
		stuck := Pool("stuck", Replicas(1))
		stuck.Spec.Template.Spec.Requirements = stuck.Spec.Template.Spec.Requirements[1:]
		create(stuck)
		Eventually(func() string { return kubectl("get nodeclaims -l karpenter.sh/nodepool=stuck -o yaml") }).
			Should(ContainSubstring("LaunchFailed"))
		restartKarpenter(func() {
			kubectl("annotate nodeclaim %s karpenter.sh/deprovisioning-priority=1", nodes[1].claim)
			kubectl("scale nodepool pool --replicas=1")
		})
		Expect(settled("pool", 1)).To(ConsistOf(nodes[0]))
		Expect(history.Removed()).To(ConsistOf(nodes[1].claim))
	})
})
