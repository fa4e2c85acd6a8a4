package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A removal that has begun is given up", func() {
	expectGivenUp := func(m machine, cause string) {
		GinkgoHelper()
		Eventually(func() string {
			Expect(history.Removed()).NotTo(ContainElement(m.claim))
			return conditionOf(m, v1.ConditionTypeDisruptionReason)()
		}).Should(BeEmpty())
		Consistently(history.Removed).ShouldNot(ContainElement(m.claim))
		Expect(recordOf(m, v1alpha1.PhaseGivenUp)).To(And(HaveField("Spec.Cause", cause), HaveField("Status.Message", Not(BeEmpty()))))
		Eventually(nodeOf).WithArguments(m).Should(HaveField("Spec.Taints", Not(ContainElement(HaveField("Key", v1.DisruptedTaintKey)))))
	}
	protectPod := func(_ machine, pod *corev1.Pod) {
		kubectl("annotate pod %s karpenter.sh/do-not-disrupt=true", pod.Name)
	}
	protectNode := func(m machine, _ *corev1.Pod) { kubectl("annotate node %s karpenter.sh/do-not-disrupt=true", m.node) }
	freeze := func(machine, *corev1.Pod) {
		edit("pool", func(pool *v1.NodePool) {
			always := v1.Budget{Nodes: "0", Schedule: new("* * * * *"), Duration: &metav1.Duration{Duration: time.Hour}}
			pool.Spec.Disruption.Budgets = append(pool.Spec.Disruption.Budgets, always)
		})
	}

	DescribeTable("while consolidation waits for a successor, if", func(protect func(machine, *corev1.Pod)) {
		startKarpenter(surgeFlag)
		// Under a grace period, the drain would kill the neighbour in spite of its do-not-disrupt.
		old := dynamicPool("pool", 1, TemplateGrace(5*time.Second))[0]
		web, neighbour := serve("web", nil, Surging), place(old, App("neighbour"))
		anchorWithRoom()
		edit("pool", Budget("100%"))
		web.successor()
		protect(old, neighbour)

		expectGivenUp(old, "Underutilized")
		Expect(podsOf("neighbour")()).To(ConsistOf(beRunning))
		web.expectWhole(1)
	},
		Entry("a neighbour gets do-not-disrupt", protectPod),
		Entry("the Node gets do-not-disrupt", longVariant, protectNode),
		Entry("a scheduled budget of 0 begins", freeze),
	)

	DescribeTable("while its replacement boots, if", func(kind poolKind, protect func(machine, *corev1.Pod)) {
		startKarpenter()
		old := poolOf(kind, 1)[0]
		occupy([]machine{old})
		pod := &podsOf("web")()[0]
		bootIn(15 * time.Second)
		edit("pool", NewTemplate, Budget("100%"))
		Eventually(history.Launched).WithPolling(200 * time.Millisecond).Should(HaveLen(2))
		protect(old, pod)

		expectGivenUp(old, "Drifted")
		Expect(podsOf("web")()).To(ConsistOf(And(beRunning, HaveField("UID", pod.UID))))
		// Nothing but the protection has kept the node.
		kubectl("annotate pod/%s node/%s karpenter.sh/do-not-disrupt-", pod.Name, old.node)
		bootIn(0)
		expectGone(old)
		recordOf(old, v1alpha1.PhaseRemoved)
	},
		Entry("the Node gets do-not-disrupt", dynamicKind, protectNode),
		Entry("a pod gets do-not-disrupt", longVariant, dynamicKind, protectPod),
		Entry("a static pool's pod gets do-not-disrupt", longVariant, staticKind, protectPod),
	)
})
