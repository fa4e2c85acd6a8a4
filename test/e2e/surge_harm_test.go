package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var (
	neverReady = Annotated(startTimeKey, "1h")
	twoCPUs    = Require(corev1.LabelInstanceTypeStable, "c-2x-amd64-linux")
	inZoneB    = Require(corev1.LabelTopologyZone, ZoneB)
)

// webPods lists the UIDs of those that have not been deleted.
func webPods() []types.UID {
	return lo.FilterMap(podsOf("web")(), func(pod corev1.Pod, _ int) (types.UID, bool) { return pod.UID, pod.DeletionTimestamp == nil })
}

// onlyOn has the scheduler put what starts meanwhile on one machine.
func onlyOn[T any](m machine, start func() T) T {
	GinkgoHelper()
	kubectl("cordon --selector=%s!=%s", corev1.LabelHostname, m.claim)
	defer kubectl("uncordon --selector=%s!=%s", corev1.LabelHostname, m.claim)
	return start()
}

func serveOn(m machine, name string, form PDBForm, options ...PodOption) *service {
	GinkgoHelper()
	return onlyOn(m, func() *service { return serve(name, form, options...) })
}

func limitPods(pods int) {
	GinkgoHelper()
	createForSpec(podQuota(corev1.NamespaceDefault, pods))
	Eventually(func() string { return kubectl("get quota pods -o jsonpath={.status.used.pods}") }).ShouldNot(BeEmpty())
}

func driftPool() { edit("pool", NewTemplate, Budget("100%")) }

var _ = Describe("A surge does no harm", longSurge, func() {
	BeforeEach(func() { startKarpenter(surgeFlag) })

	It("takes no pod that is handed back for the successor to another", func() {
		old := poolOf(dynamicKind, 4, waitingAtMost(35*time.Second))
		serveAs(deployment("web", 4, Surging, CPU("3")), nil)
		before := webPods()
		limitPods(4)
		edit("pool", Budget("100%"))
		for _, m := range old {
			kubectl("annotate nodeclaim %s %s=true", m.claim, apis.ReplaceAnnotationKey)
			Consistently(webPods, 10*time.Second).Should(ConsistOf(before))
		}
		Consistently(webPods, time.Minute).Should(ConsistOf(before))
		Expect(events(apis.EventSurgeUndone)()).NotTo(BeEmpty())
		Expect(events(apis.EventSurgeSucceeded)()).To(BeEmpty())
	})

	It("goes in turn under a quota with room for one", func() {
		old := poolOf(dynamicKind, 1, waitingAtMost(40*time.Second))
		services := underEachPDB(Surging)
		limitPods(len(services) + 1)
		driftPool()
		expectMoved(old, services...)
		Expect(history.Launched()).To(HaveLen(2))
		Expect(surgesCounted()).To(ConsistOf(counted("succeeded", 4)))
		Expect(events("Evicted")()).To(HaveLen(4))
		Eventually(func() string { return kubectl("scaledown history") }).Should(ContainSubstring("4 evicted"))
	})

	Context("with a priority", func() {
		urgent := PriorityClass(1000, corev1.PreemptLowerPriority)
		var old []machine
		var work job
		begin := func(kind poolKind, options ...PoolOption) {
			createForSpec(urgent.DeepCopy())
			old = poolOf(kind, 1, options...)
			dynamicPool("other", 1, inZoneB, NodeLimit(1))
			work = startJob(OnCompletion, CPU("3"), inPool("other"))
		}

		It("preempts no job in the only zone that its spread leaves", func() {
			begin(dynamicKind)
			web := serve("web", nil, Surging, CPU("2"), InClass(urgent), Spread("web", corev1.LabelTopologyZone, corev1.NodeInclusionPolicyIgnore))
			driftPool()
			expectGone(old...)
			web.expectOwned(1)
			work.succeed()
			Expect(events(apis.EventSurgeRefused)()).To(ContainElement(ContainSubstring("only where no node has room")))
		})

		It("waits for room on a node that must go, and moves without a gap once there is some", func() {
			begin(staticKind)
			web := serve("web", nil, Surging, CPU("2"), InClass(urgent))
			edit("pool", Replicas(0))
			expectBlocked(old[0], apis.ReasonAwaitingSuccessor, "for a node with room for a successor")
			work.succeed()
			expectMoved(old, web)
		})
	})

	It("moves a single replica with a hard spread to a zone that has room", func() {
		old := poolOf(dynamicKind, 1)
		dynamicPool("other", 1, inZoneB)
		web := serveOn(old[0], "web", MinAvailable("1"), Surging, Spread("web", corev1.LabelTopologyZone, corev1.NodeInclusionPolicyIgnore))
		driftPool()
		expectMoved(old, web)
	})

	DescribeTable("opens a shared budget for no other pod", func(moveDatabase func(machine)) {
		nodes := poolOf(dynamicKind, 2, waitingAtMost(time.Hour))
		web := serveOn(nodes[0], "web", nil, Surging, inGroup("shop"), CPU("2"))
		// The node waits for this one, while the budget is open.
		serveOn(nodes[0], "slow", nil, Surging, Annotated(startTimeKey, "50s"))
		database := serveOn(nodes[1], "database", nil, inGroup("shop"), CPU("3"))
		create(groupPDB("shop"))
		Eventually(func() string { return kubectl("get pdb shop -o jsonpath={.status.currentHealthy}") }).Should(Equal("2"))
		moveDatabase(nodes[1])
		driftPool()
		expectMoved(nodes[:1], web)
		database.expectUnmoved()
		expectBlocked(nodes[1], apis.ReasonPodDisruptionBudget, "default/shop")
	},
		Entry("on a drifted node", func(machine) {}),
		Entry("on a node that is draining already", func(m machine) { kubectl("delete nodeclaim %s --wait=false", m.claim) }),
	)

	It("lets no DaemonSet adopt the released pod", func() {
		old := poolOf(dynamicKind, 1)
		create(DaemonSet("web", Selecting("nowhere", "true")))
		web := serve("web", nil, Surging)
		driftPool()
		expectMoved(old, web)
	})

	It("keeps the released pod in a Service that selects by its template's hash", func() {
		old := poolOf(dynamicKind, 1)
		web := serve("web", nil, Surging)
		kubectl("set selector service web %s=%s", appsv1.DefaultDeploymentUniqueLabelKey, web.first.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
		driftPool()
		expectMoved(old, web)
	})

	It("comes to rest where the successor takes the room that was planned for a large pod", func() {
		nodes := dynamicPool("pool", 3, twoCPUs)
		large, small := serveOn(nodes[0], "large", nil, CPU("900m")), serveOn(nodes[0], "small", nil, Surging, CPU("300m"))
		other := serveOn(nodes[1], "other", nil, CPU("900m"))
		place(nodes[2], Protected, CPU("1500m"))
		edit("pool", Budget("100%"))
		Eventually(events(apis.EventSurgeStarted)).ShouldNot(BeEmpty())
		Consistently(func() int { return large.Gaps() + small.Gaps() + other.Gaps() }, 100*time.Second).Should(BeZero())
		expectBlocked(nodes[0], apis.ReasonSurgeUndone, "there is no room for default/"+large.first.Name)
		Expect(len(history.Launched())).To(BeNumerically("<=", 4))
	})

	It("launches once for a Deployment that dips faster than its pods start", func() {
		old := poolOf(staticKind, 1)
		web := serveAs(deployment("web", 3, Surging, Annotated(startTimeKey, "30s")), nil)
		driftPool()
		for range 5 {
			for _, step := range []struct{ replicas, seconds int }{{3, 18}, {2, 3}} {
				kubectl("scale deployment web --replicas=%d", step.replicas)
				Consistently(history.Launched, time.Duration(step.seconds)*time.Second).Should(Or(HaveLen(1), HaveLen(2)))
			}
		}
		expectGone(old...)
		web.expectWhole(2)
	})

	It("is refused at once for an affinity to a neighbour", func() {
		old := poolOf(dynamicKind, 1)
		serve("cache", nil)
		web := serve("web", MinAvailable("1"), Surging, Beside("cache", corev1.LabelHostname))
		driftPool()
		expectBlocked(old[0], apis.ReasonPodDisruptionBudget, "cannot surge, because its required pod affinity to app=cache by "+corev1.LabelHostname)
		Consistently(history.Launched, loopTime).Should(HaveLen(1))
		web.expectUnmoved()
	})

	It("leaves two single replicas that share a spread in two zones", func() {
		old := poolOf(dynamicKind, 1, twoCPUs)
		roomy := dynamicPool("other", 1, inZoneB, Require(corev1.LabelInstanceTypeStable, Large))
		serveOn(roomy[0], "right", nil, inPair, CPU("1500m"))
		left := serve("left", nil, Surging, inPair, CPU("1500m"))
		driftPool()
		expectGone(old...)
		left.expectOwned(1)
		Expect(podsOf("left")()).NotTo(ContainElement(HaveField("Spec.NodeName", roomy[0].node)))
	})

	It("keeps a hard spread by host name through a drain", func() {
		nodes := poolOf(dynamicKind, 2)
		web := serveAs(deployment("web", 2, Surging, Spread("web", corev1.LabelHostname, corev1.NodeInclusionPolicyIgnore)), nil)
		bootIn(15 * time.Second)
		kubectl("delete nodeclaim %s --wait=false", nodes[0].claim)
		expectGone(nodes[0])
		web.expectWhole(2)
		Expect(lo.UniqBy(podsOf("web")(), func(pod corev1.Pod) string { return pod.Spec.NodeName })).To(HaveLen(2))
	})

	It("is undone at the cost of its successor, and of no other pod", func() {
		old := poolOf(dynamicKind, 1, waitingAtMost(20*time.Second))
		crowded := dynamicPool("other", 1)
		// The ReplicaSet would thin out the node that has two.
		web := onlyOn(crowded[0], func() *service { return serveAs(deployment("web", 2, Surging, CPU("1500m")), nil) })
		kubectl("scale deployment web --replicas=3")
		web.expectWhole(3)
		serveOn(old[0], "bad", nil, Surging, neverReady)
		before := webPods()
		driftPool()
		expectBlocked(old[0], apis.ReasonSurgeUndone)
		Eventually(webPods, 20*time.Second).Should(ConsistOf(before))
	})

	It("holds up no other pool while a node that must go waits with a pod that has no place", func() {
		old := staticPool(1)
		serve("web", nil, Surging, inPool("pool"))
		serve("plain", nil, inPool("pool"))
		other := dynamicPool("other", 1)
		serve("unrelated", nil, inPool("other"))
		edit("pool", Replicas(0))
		expectBlocked(old[0], apis.ReasonAwaitingSuccessor)
		edit("other", NewTemplate, Budget("100%"))
		expectGone(other...)
		Expect(history.Removed()).NotTo(ContainElement(old[0].claim))
	})

	It("holds up real drift under a terminationGracePeriod for one wait", func() {
		old := poolOf(dynamicKind, 1, TemplateGrace(20*time.Second), waitingAtMost(20*time.Second))
		serve("web", MinAvailable("1"), Surging, neverReady)
		driftPool()
		expectGone(old...)
		Expect(events(apis.EventSurgeStarted)()).To(HaveLen(1))
		Expect(history.Launched()).To(HaveLen(2))
	})

	It("keeps a successor that is late for a static scale-down", func() {
		old := staticPool(1, waitingAtMost(15*time.Second))
		web := serve("web", MinAvailable("1"), Surging, Annotated(startTimeKey, "35s"))
		create(Pool("other", Replicas(1)))
		settled("other", 1)
		edit("pool", Replicas(0))
		successor := web.successor()
		expectMoved(old, web)
		Expect(webPods()).To(ConsistOf(successor.UID))
	})

	It("keeps the one healthy pod of a stuck rollout for one wait", func() {
		old := poolOf(dynamicKind, 1, waitingAtMost(45*time.Second))
		web := serve("web", nil, Surging)
		kubectl(`patch deployment web --patch={"spec":{"template":{"metadata":{"annotations":{%q:"1h"}}}}}`, startTimeKey)
		Eventually(podsOf("web")).Should(HaveLen(2))
		driftPool()
		Consistently(webPods, 35*time.Second).Should(ContainElement(web.first.UID))
		Expect(kubectl("scaledown why %s", old[0].node)).To(ContainSubstring("because a rollout of its Deployment is under way"))
		expectGone(old...)
	})
})
