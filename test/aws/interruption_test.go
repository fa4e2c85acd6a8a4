package aws

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func announceSpotInterruption(id string) {
	GinkgoHelper()
	ec2.Announce("aws.ec2", "EC2 Spot Instance Interruption Warning", map[string]any{"instance-id": id, "instance-action": "terminate"})
}

func announceScheduledChange(id string) {
	GinkgoHelper()
	ec2.Announce("aws.health", "AWS Health Event", map[string]any{
		"service": "EC2", "eventTypeCategory": "scheduledChange", "affectedEntities": []map[string]string{{"entityValue": id}},
	})
}

var _ = Describe("The interruption queue", func() {
	BeforeEach(func() { startExtension() })

	DescribeTable("has a job evicted at a spot notice, so that it can save its work", func(deliver func(id string)) {
		// The provider shuns an offering that was interrupted, so the other pod needs a second zone.
		createPool(Require(v1.CapacityTypeLabelKey, v1.CapacityTypeSpot), Require(corev1.LabelTopologyZone, zoneA, zoneB))
		training := startJob()
		deploy("web", 1)
		settled(1)

		deliver(training.instance)
		Eventually(training.status, "1m").Should(HaveField("Failed", BeEquivalentTo(1)))
		Eventually(ec2.Terminated).Should(ConsistOf(training.instance))
		Expect(recordOf(training.instance)).To(And(
			HaveField("Spec.Cause", "Interrupted"), HaveField("Spec.Nodes", ConsistOf(HaveField("CapacityType", v1.CapacityTypeSpot))),
			HaveField("Status.Pods", ContainElement(And(HaveField("Name", training.pod), HaveField("Evicted", true)))),
		))
		Expect(settled(1)).To(ConsistOf(readyPods("web", 1)[0].Spec.NodeName))
	},
		Entry("while the controller runs", announceSpotInterruption),
		Entry("that came while the controller was down", func(id string) {
			kill()
			announceSpotInterruption(id)
			restart()
		}),
	)

	It("lets a job end before a scheduled change, and moves its neighbour", func() {
		createPool()
		training := startJob()
		deploy("web", 1)
		settled(1)

		announceScheduledChange(training.instance)
		expectDraining(training.instance)
		Eventually(func() string { return readyPods("web", 1)[0].Spec.NodeName }).ShouldNot(Equal(training.instance))
		crash()
		expectBlocked(training.instance, apis.ReasonAwaitingCompletion, training.pod)
		Expect(kubectl("scaledown why %s", training.instance)).To(MatchRegexp("(?i)interrupted"))
		training.expectLeftAlone()

		training.succeed()
		Eventually(ec2.Terminated).Should(ConsistOf(training.instance))
		Expect(recordOf(training.instance)).To(And(
			HaveField("Spec.Cause", "Interrupted"),
			HaveField("Status.Pods", ContainElement(And(HaveField("Name", training.pod), HaveField("WaitedFor", true), HaveField("Evicted", false)))),
		))
	})
})
