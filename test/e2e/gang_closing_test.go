package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// unready holds back the pods that start after this one, until makeReady.
func unready(pod *corev1.Pod) { pod.Labels[stageLabel] = "unhealthy" }

func makeReady(pod corev1.Pod) {
	GinkgoHelper()
	kubectl("label pod %s %s-", pod.Name, stageLabel)
}

var _ = Describe("A closed node", withWorkloads, func() {
	BeforeEach(func() { startKarpenter() })
	follower, first := []PodOption{OnCompletion, CPU("1")}, []PodOption{OnCompletion, CPU("1"), unready}

	// closeUnder starts the gang on the one node with room in a pool that cannot grow, and has that node closed.
	closeUnder := func(g gang, count int, trigger PoolOption) (machine, []corev1.Pod) {
		GinkgoHelper()
		startControllersOf(100, g)
		nodes := staticPool(2)
		place(nodes[1], CPU("3500m"), Protected)
		started := g.start(count)
		edit("pool", trigger)
		expectClosed(nodes[0])
		return nodes[0], started
	}
	// expectWhole sees the gang through to its end, with the pod that the node waited for.
	expectWhole := func(g gang, count int, awaited corev1.Pod, closed ...machine) {
		GinkgoHelper()
		Eventually(g.running).Should(And(HaveLen(count), ContainElement(HaveField("UID", awaited.UID))))
		Expect(events(apis.EventReopened)()).To(ContainElement(ContainSubstring("Reopened for pod default/" + g.name)))
		expectClosed(closed...)
		Expect(history.Removed()).To(BeEmpty())
		g.finish()
		expectGone(closed...)
	}

	inOrder := func() gang { return jobSetOf(jobOf("gang", 1, first...), jobOf("gang", 1, follower...)) }
	led := func() gang { return ledBy("gang", first, follower) }
	exclusive := func(key string) func() gang {
		return func() gang { return led().annotated("leaderworkerset.sigs.k8s.io/exclusive-topology", key) }
	}
	DescribeTable("lets in the pod that starts after the one that it waits for:", func(build func() gang, trigger PoolOption) {
		g := build()
		host, started := closeUnder(g, 1, trigger)
		makeReady(started[0])
		expectWhole(g, 2, started[0], host)
	},
		Entry("a JobSet's next Job, in a scale-down", inOrder, Replicas(1)),
		Entry("a JobSet's next Job, under drift", inOrder, NewTemplate),
		Entry("a LeaderWorkerSet's worker", led, NewTemplate),
		Entry("a LeaderWorkerSet's worker that must share the leader's zone", exclusive(corev1.LabelTopologyZone), Replicas(1)),
		Entry("a LeaderWorkerSet's worker that must share the leader's node", exclusive(corev1.LabelHostname), Replicas(1)),
	)

	It("lets a JobSet's exclusive Job onto the idle member of its group", func() {
		g := jobSetOf(jobOf("gang", 1, first...), jobOf("gang", 2, follower...)).annotated("alpha.jobset.sigs.k8s.io/exclusive-topology", corev1.LabelHostname)
		startControllersOf(100, g)
		nodes := staticPool(2, atomicPool)
		driver := g.start(1)[0]
		edit("pool", Replicas(0))
		expectClosed(nodes...)
		makeReady(driver)
		expectWhole(g, 3, driver, nodes...)
	})

	DescribeTable("lets in the successor of a lost pod of a Job", func(kind gangKind) {
		g := kind("gang", follower...)
		g.objects[0].(*batchv1.Job).Spec.BackoffLimit = new(int32(1))
		host, started := closeUnder(g, 2, NewTemplate)
		Expect(kube.Delete(ctx, &started[1])).To(Succeed())
		expectWhole(g, 2, started[0], host)
	},
		Entry("for which Kueue holds back all others", queuedJob),
		Entry("that Kueue has placed there", placedJob),
	)

	It("lets in the successor of a lost pod of Kueue's pod group", func() {
		g := podGroup("gang", follower...)
		host, started := closeUnder(g, 2, NewTemplate)
		Expect(kube.Delete(ctx, &started[1])).To(Succeed())
		Eventually(podsOf(g.name)).Should(ContainElement(HaveField("Status.Phase", corev1.PodFailed)))
		create(podGroup("gang", follower...).objects[0])
		expectWhole(g, 2, started[0], host)
	})

	It("goes when Kueue preempts its Job, and both Jobs complete on its replacement", func() {
		victim, urgent := queuedJob("victim", follower...), queuedJob("urgent", follower...).labelled("kueue.x-k8s.io/priority-class", "urgent")
		startControllersOf(2, victim)
		old := staticPool(1)[0]
		victim.start(2)
		edit("pool", NewTemplate)
		expectClosed(old)

		onReplacement := And(HaveLen(2), HaveEach(HaveField("Spec.NodeName", Not(Equal(old.node)))))
		Expect(urgent.start(2)).To(onReplacement)
		expectGone(old)
		Expect(victim.running()).To(BeEmpty())
		urgent.finish()
		Eventually(victim.running).Should(onReplacement)
		victim.finish()
		Expect(history.Launched()).To(HaveLen(2))
	})

	It("goes when a LeaderWorkerSet makes its group anew, which then runs on the replacements", func() {
		g := leaderWorkerSet("gang", OnCompletion, nodeSized)
		startControllersOf(100, g)
		old := staticPool(2)
		started := g.start(2)
		edit("pool", NewTemplate)
		expectClosed(old...)

		Expect(kube.Delete(ctx, &started[1])).To(Succeed())
		expectGone(old...)
		replacements := settled("pool", 2)
		Eventually(func() []machine { return hostsOf(replacements, g.running()...) }).Should(Equal(replacements))
		Expect(history.Launched()).To(HaveLen(4))
	})
})

var _ = It("A steered node takes a JobSet's next Job that fits nowhere else, with no launch", withWorkloads, func() {
	startKarpenter()
	g := jobSetOf(jobOf("gang", 1, OnCompletion, unready), jobOf("gang", 1, OnCompletion, nodeSized))
	startControllersOf(100, g)
	host := dynamicPool("pool", 1)[0]
	driver := g.start(1)[0]
	// This node has room for the driver, but not for the worker.
	place(dynamicPool("anchor", 1, ConsolidateAfter("Never"))[0], nodeSized)
	edit("pool", Budget("100%"))
	Eventually(admissionOf(host)).Should(Equal(inventory.Steered))

	makeReady(driver)
	Eventually(g.running).Should(And(HaveLen(2), HaveEach(HaveField("Spec.NodeName", host.node))))
	g.finish()
	expectGone(host)
	Expect(history.Launched()).To(HaveLen(2))
})
