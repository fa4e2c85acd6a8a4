package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// underEachPDB starts one single replica under each form of budget, and one under none.
func underEachPDB(options ...PodOption) []*service {
	GinkgoHelper()
	return []*service{
		serve("bare", nil, options...), serve("one", MinAvailable("1"), options...),
		serve("all", MinAvailable("100%"), options...), serve("none", NoneUnavailable, options...),
	}
}

func expectMoved(from []machine, services ...*service) {
	GinkgoHelper()
	expectGone(from...)
	for _, s := range services {
		s.expectWhole(1)
		Expect(podsOf(s.name)()).NotTo(ContainElement(HaveField("UID", s.first.UID)))
	}
}

var _ = Describe("A surge", func() {
	BeforeEach(func() { startKarpenter(surgeFlag) })

	// The four pods fill a node, so that room for both copies would take a third.
	movesByDrift := func(kind poolKind) {
		old := poolOf(kind, 1)
		services := underEachPDB(Surging, CPU("900m"))
		generations := func() string { return kubectl("get deployments,pdb -o jsonpath={.items[*].metadata.generation}") }
		before := generations()
		bootIn(5 * time.Second)

		edit("pool", NewTemplate, Budget("100%"))
		successor := services[0].successor()
		Expect(kubectl("scaledown why %s", old[0].node)).To(And(ContainSubstring(string(apis.ReasonAwaitingSuccessor)), ContainSubstring(successor.Name)))
		expectMoved(old, services...)
		Expect(history.Launched()).To(HaveLen(2))
		Expect(generations()).To(Equal(before))
		Expect(surgesCounted()).To(ConsistOf(counted("succeeded", 4)))
		for _, reason := range []string{apis.EventSurgeStarted, apis.EventSurgeSucceeded} {
			Expect(events(reason)()).To(And(HaveLen(4), ContainElement(HavePrefix("Deployment/none: "))))
		}
		Expect(events("Evicted")()).To(ContainElement(HavePrefix("Pod/" + services[3].first.Name)))
	}
	It("moves single replicas off a drifted node under each form of PDB, with no gap and no needless node", func() { movesByDrift(dynamicKind) })
	It("does the same in a static pool", longSurge, func() { movesByDrift(staticKind) })

	It("moves a thousand pods under one PDB, and never has fewer Ready", longSurge, SpecPriority(1), func() {
		const replicas = 1000
		poolOf(dynamicKind, 8, Require(corev1.LabelInstanceTypeStable, "c-16x-amd64-linux"))
		create(deployment("web", replicas, Surging, CPU("60m"), Annotated(startTimeKey, "5s")), SinglePDB("web", NoneUnavailable))
		healthy := func() string { return kubectl("get pdb web -o jsonpath={.status.currentHealthy}") }
		Eventually(healthy, 10*time.Minute, 3*time.Second).Should(Equal("1000"))
		web, old := watchApp("web", replicas), history.Launched()
		driftPool()
		Eventually(claims, 15*time.Minute).ShouldNot(ContainElement(HaveField("Name", BeElementOf(old))))
		Expect(web.FewestReady()).To(Equal(replicas))
		Expect(len(history.Launched())).To(BeNumerically("<=", 2*len(old)))
	})

	It("serves consolidation, under the pool's key", longSurge, func() {
		old := dynamicPool("pool", 1, SurgingSingles)
		services := underEachPDB()
		create(Pool("other", Replicas(1)))
		settled("other", 1)
		edit("pool", Budget("100%"))
		expectMoved(old, services...)
		Expect(history.Launched()).To(HaveLen(2))
	})

	DescribeTable("serves a replacement", longSurge, func(ask func(machine)) {
		old := poolOf(dynamicKind, 1, SurgingSingles)
		web := serve("web", NoneUnavailable)
		edit("pool", Budget("100%"))
		ask(old[0])
		expectMoved(old, web)
	},
		Entry("by age", func(machine) { edit("pool", createdBefore(time.Now())) }),
		Entry("on request", func(m machine) {
			Expect(kubectl("scaledown replace %s --yes", m.node)).NotTo(ContainSubstring("PodDisruptionBudget"))
		}),
	)

	It("serves a static scale-down, and puts no successor on a node that leaves with it", longSurge, func() {
		old := staticPool(1)
		services := underEachPDB(Surging)
		edit("pool", Replicas(4))
		others := lo.Without(settled("pool", 4), old...)
		place(others[0], CPU("2"))
		kubectl("annotate nodeclaim %s %s=1", old[0].claim, apis.DeprovisioningPriorityAnnotationKey)
		edit("pool", Replicas(1))
		for _, s := range services {
			Expect(s.successor().Spec.NodeName).To(Equal(others[0].node))
		}
		expectMoved(old, services...)
		Expect(settled("pool", 1)).To(ConsistOf(others[0]))
		Expect(history.Launched()).To(HaveLen(4))
	})

	It("gets room in a static pool whose replicas rise again", longSurge, func() {
		old := staticPool(1)
		web := serve("web", nil, Surging)
		edit("pool", Replicas(0))
		expectBlocked(old[0], apis.ReasonAwaitingSuccessor, "has no node", "drained all the same")
		edit("pool", Replicas(1))
		expectMoved(old, web)
		settled("pool", 1)
	})

	It("runs beside a HorizontalPodAutoscaler that scales up meanwhile", longSurge, func() {
		old := poolOf(dynamicKind, 1)
		web := serve("web", NoneUnavailable, Surging)
		createForSpec(&autoscalingv2.HorizontalPodAutoscaler{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "web"},
			Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
				ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "web"}, MaxReplicas: 3,
			},
		})
		edit("pool", NewTemplate, Budget("100%"))
		web.successor()
		Expect(kubectl("get deployment web -o jsonpath={.spec.replicas}")).To(Equal("1"))
		kubectl(`patch hpa web --type=merge --patch={"spec":{"minReplicas":2}}`)
		expectGone(old...)
		web.expectWhole(2)
	})

	It("is refused with a reason, which leaves the pod as it was, and do-not-disrupt wins", longSurge, func() {
		nodes := poolOf(dynamicKind, 3)
		recreating := func(name string) *appsv1.Deployment {
			d := deployment(name, 1, slowStart, Surging, CPU("3"))
			d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
			return d
		}
		held, evicted, protected := serveAs(recreating("held"), MinAvailable("1")), serveAs(recreating("evicted"), nil), serve("protected", nil, Surging, Protected, CPU("3"))
		edit("pool", NewTemplate, Budget("100%"))
		expectGone(evicted.host(nodes))
		Eventually(evicted.Gaps).Should(Equal(1))
		expectBlocked(held.host(nodes), apis.ReasonPodDisruptionBudget, "cannot surge, because its Deployment has the Recreate strategy")
		expectBlocked(protected.host(nodes), apis.ReasonDoNotDisruptPod)
		held.expectUnmoved()
		protected.expectUnmoved()
		Expect(events(apis.EventSurgeRefused)()).To(ContainElement(And(HavePrefix("Deployment/evicted: "), HaveSuffix("the Recreate strategy"))))
		Expect(surgesCounted()).To(ConsistOf(counted("refused", 1)))
	})
})
