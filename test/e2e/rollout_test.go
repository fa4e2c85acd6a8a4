package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	coreevents "sigs.k8s.io/karpenter/pkg/events"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A rollout", func() {
	It("moves each pod once when it steers from drifted nodes", longVariant, func() {
		startKarpenter("--steer-from-drifted-nodes")
		nodes := dynamicPool("pool", 5, ConsolidateAfter("Never"))
		create(deployment("web", 15, CPU("500m")))
		Eventually(podsOf("web")).Should(And(HaveLen(15), HaveEach(beRunning)))
		edit("pool", NewTemplate, Budget("1"))
		Eventually(history.Removed, "5m").Should(ConsistOf(claimsOf(nodes...)))
		expectGone(nodes...)
		Eventually(podsOf("web")).Should(And(HaveLen(15), HaveEach(beRunning)))
		Eventually(events(coreevents.Evicted)).MustPassRepeatedly(4).Should(HaveLen(15))
	})

	It("replaces a budget's worth of oversized nodes at once in batches", func() {
		startKarpenter("--batch-replacements")
		nodes := dynamicPool("pool", 4, Require(corev1.LabelInstanceTypeStable, Large))
		// A host port keeps the pods from sharing a node.
		create(deployment("web", 4, func(pod *corev1.Pod) {
			pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
		}))
		Eventually(podsOf("web")).Should(And(HaveLen(4), HaveEach(beRunning)))
		edit("pool", eitherSize, Budget("4"))
		Eventually(history.Launched).ShouldNot(HaveLen(4))
		// One at a time, the second would come a validation later.
		Eventually(history.Launched, "12s").Should(HaveLen(8))
		expectGone(nodes...)
		Eventually(podsOf("web")).Should(And(HaveLen(4), HaveEach(beRunning)))
		Expect(history.Launched()).To(HaveLen(8))
	})
})

var eitherSize = Require(corev1.LabelInstanceTypeStable, Small, Large)
