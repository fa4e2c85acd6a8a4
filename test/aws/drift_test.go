package aws

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A new AMI", func() {
	BeforeEach(func() { startExtension() })

	It("replaces a job's instance only once the job has ended", func() {
		createPool(TemplateGrace(time.Hour))
		training := startJob(alone)
		other := deploy("web", 1, alone)[0].Spec.NodeName
		settled(2)

		selectImage(newImage)
		Eventually(ec2.Terminated).Should(ConsistOf(other))
		Eventually(taintOf(training.instance)).Should(Equal(inventory.Closed))
		crash()
		expectBlocked(training.instance, apis.ReasonAwaitingCompletion, training.pod)
		training.expectLeftAlone()
		Expect(taintOf(training.instance)()).To(Equal(inventory.Closed))

		training.succeed()
		settled(1)
		Expect(ec2.Terminated()).To(ConsistOf(other, training.instance))
		Expect(ec2.Running()).To(ConsistOf(HaveField("Image", newImage)))
		Expect(recordOf(training.instance)).To(And(
			HaveField("Spec.Cause", "Drifted"), HaveField("Spec.DriftReason", "AMIDrift"),
			HaveField("Status.Pods", ConsistOf(And(HaveField("Name", training.pod), HaveField("WaitedFor", true), HaveField("Evicted", false)))),
		))
	})

	It("is rolled out one zone at a time, with a pause", SpecPriority(1), func() {
		// The pause outlasts a restart, so a controller that had forgotten it would begin too soon.
		const pause = time.Minute
		createPool(Require(corev1.LabelTopologyZone, zoneA, zoneB), ZoneByZone, Key(apis.RolloutPauseAnnotationKey, pause.String()))
		deploy("a", 2, alone, Selecting(corev1.LabelTopologyZone, zoneA))
		deploy("b", 2, alone, Selecting(corev1.LabelTopologyZone, zoneB))
		settled(4)
		first, second := idsOf(zoneA, oldImage), idsOf(zoneB, oldImage)

		selectImage(newImage)
		Eventually(ec2.Terminated).Should(ConsistOf(first))
		expectBlocked(second[0], apis.ReasonRolloutPaused, zoneA)
		crash()
		Eventually(ec2.Terminated, "4m").Should(ContainElements(second))

		settled(4)
		readyPods("a", 2)
		readyPods("b", 2)
		Expect(ec2.Instances()).To(HaveLen(8))
		Expect(idsOf(zoneB, newImage)).To(HaveLen(2))
		for _, old := range first {
			_, terminated := ec2.shim.Lifetime(old)
			for _, next := range idsOf(zoneB, newImage) {
				launched, _ := ec2.shim.Lifetime(next)
				// The end of a turn is stored in whole seconds.
				Expect(launched).To(BeTemporally(">", terminated.Add(pause-time.Second)))
			}
		}
	})
})

func idsOf(zone, image string) []string {
	GinkgoHelper()
	return lo.FilterMap(ec2.Instances(), func(i instance, _ int) (string, bool) { return i.ID, i.Zone == zone && i.Image == image })
}
