package e2e

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coreevents "sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// chosenPath is a way in which Karpenter decides to remove nodes.
type chosenPath struct {
	pool []PoolOption
	// trigger makes Karpenter want all but the first node gone.
	trigger []PoolOption
	// width is the number of nodes with a job, and of nodes without one.
	width  int
	static bool
	// pods applies to the jobs and their neighbours alike.
	pods PodOption
}

var _ = Describe("An on-completion Job", func() {
	BeforeEach(func() { startKarpenter() })
	AfterEach(func() { Expect(kubectl("get events")).NotTo(ContainSubstring("Pod has \"karpenter.sh/do-not-disrupt")) })

	open := []PoolOption{Budget("100%")}
	drift := []PoolOption{Budget("100%"), NewTemplate}
	never, grace := ConsolidateAfter("Never"), TemplateGrace(time.Hour)

	// The controls differ from the job nodes only by the job. Their going shows that Karpenter has had its chance.
	DescribeTable("succeeds with its neighbours in place, across a crash, and then its node goes, under",
		func(path chosenPath) {
			width := max(1, path.width)
			var nodes []machine
			if path.static {
				nodes = staticPool(1+2*width, path.pool...)
			} else {
				nodes = dynamicPool("pool", 1+2*width, path.pool...)
			}
			kubectl("annotate node %s karpenter.sh/do-not-disrupt=true", nodes[0].node)
			hosts, controls := nodes[1:1+width], nodes[1+width:]
			common := lo.Ternary(path.pods == nil, CPU("100m"), path.pods)
			var jobs []job
			for i := range width {
				jobs = append(jobs, startJob(on(hosts[i]), OnCompletion, common), startJob(on(hosts[i]), OnCompletion, common, ToleratingEverything))
				place(hosts[i], App("neighbour"), common)
				place(controls[i], common)
			}

			edit("pool", path.trigger...)
			expectGone(controls...)
			restartKarpenter(func() {})
			for _, j := range jobs {
				Expect(j.pods()).To(ConsistOf(beRunning))
			}
			Consistently(history.Removed).Should(ConsistOf(claimsOf(controls...)))
			Expect(podsOf("neighbour")()).To(And(HaveLen(width), HaveEach(beRunning)))

			for _, j := range jobs {
				j.succeed()
			}
			expectGone(hosts...)
		},
		// Any ordinary pod keeps a node from being empty. With skip-reschedule, only on-completion does.
		Entry("emptiness", chosenPath{pool: []PoolOption{Policy(v1.ConsolidationPolicyWhenEmpty)}, trigger: open, pods: SkipReschedule}),
		Entry("single-node consolidation", chosenPath{trigger: open}),
		Entry("multi-node consolidation", longVariant, chosenPath{trigger: open, width: 2}),
		Entry("drift", longVariant, chosenPath{pool: []PoolOption{never}, trigger: drift}),
		Entry("drift with a terminationGracePeriod", chosenPath{pool: []PoolOption{never, grace}, trigger: drift}),
		Entry("static drift", longVariant, chosenPath{static: true, trigger: drift}),
		Entry("static drift with a terminationGracePeriod", chosenPath{static: true, pool: []PoolOption{grace}, trigger: drift}),
		Entry("static scale-down", chosenPath{static: true, pool: []PoolOption{grace}, trigger: []PoolOption{Replicas(1)}}),
	)

	It("succeeds while its node drains for expiry or kubectl delete, whatever it tolerates", func() {
		nodes := dynamicPool("pool", 4, never)
		nodes = append(nodes, dynamicPool("expiring", 2, never, func(pool *v1.NodePool) {
			pool.Spec.Template.Spec.ExpireAfter = v1.MustParseNillableDuration("45s")
		})...)
		var jobs []job
		for i, m := range slices.Backward(nodes) {
			jobs = append(jobs, startJob(on(m), OnCompletion, lo.Ternary(i%2 == 0, ToleratingEverything, CPU("1"))))
			place(m, App("neighbour"))
		}
		kubectl("delete node --wait=false %s %s", nodes[0].node, nodes[1].node)
		kubectl("delete nodeclaim --wait=false %s %s", nodes[2].claim, nodes[3].claim)
		Eventually(podsOf("neighbour")).Should(BeEmpty())
		// Longer than the five seconds that core gives any drain.
		Consistently(func() []string {
			return lo.Map(claims(), func(c v1.NodeClaim, _ int) string { return c.Name })
		}, 8*time.Second).Should(ContainElements(claimsOf(nodes...)))
		for _, j := range jobs {
			j.succeed()
		}
		expectGone(nodes...)
	})

	It("succeeds when it binds while consolidation is validating, and its node goes a consolidateAfter later", func() {
		large := dynamicPool("pool", 1, Require(corev1.LabelInstanceTypeStable, Large), grace)[0]
		// This one stays a candidate that cannot go, so core keeps concluding that there is nothing to do.
		place(dynamicPool("full", 1)[0], CPU("3800m"), inPool("full"))
		place(large, App("neighbour"), CPU("1"))
		Eventually(claims).Should(ContainElement(Satisfy(func(c v1.NodeClaim) bool {
			return c.Name == large.claim && !c.Status.LastPodEventTime.IsZero() && inventory.IsTrue(&c, v1.ConditionTypeConsolidatable)
		})))
		edit("full", open...)
		edit("pool", Require(corev1.LabelInstanceTypeStable, Small, Large), Budget("100%"))
		Eventually(events(coreevents.ConsolidationCandidate)).WithPolling(100 * time.Millisecond).ShouldNot(BeEmpty())
		j := startJob(on(large), OnCompletion)
		Eventually(events(coreevents.ConsolidationRejected)).ShouldNot(BeEmpty())
		Expect(history.Removed()).To(BeEmpty())
		Expect(podsOf("neighbour")()).To(ConsistOf(beRunning))
		// Only now: any new pod restarts consolidateAfter, which alone would have had the command rejected.
		// It outlasts the second look that the end of any job brings after 25 seconds, and core's 10 seconds between passes.
		edit("pool", ConsolidateAfter("40s"))
		j.succeed()
		expectGone(large)
	})

	It("keeps its static node, with no launch, when replicas rise again", onEachCore, func() {
		nodes := staticPool(2, Key(apis.JobsRunToCompletionAnnotationKey, "true"))
		j := startJob(on(nodes[0]))
		place(nodes[1])
		kubectl("scale nodepool pool --replicas=1")
		Eventually(admissionOf(nodes[0])).Should(Equal(inventory.Closed))
		kubectl("scale nodepool pool --replicas=2")
		Eventually(admissionOf(nodes[0])).Should(Equal(inventory.Open))
		j.succeed()
		Consistently(history.Removed).Should(BeEmpty())
		Expect(history.Launched()).To(HaveLen(2))
	})

	It("is evicted when its node's deadline passes and not before, across a crash", func() {
		const wait = 40 * time.Second
		nodes := []machine{
			staticPool(1, Key(apis.MaxCompletionWaitAnnotationKey, wait.String()))[0],
			dynamicPool("drifting", 1, never, TemplateGrace(wait))[0],
		}
		jobs := lo.Map(nodes, func(m machine, _ int) job { return startJob(on(m), OnCompletion) })
		kubectl("scale nodepool pool --replicas=0")
		edit("drifting", drift...)
		deadlineOf := func(m machine) time.Time {
			node := &corev1.Node{}
			Expect(kube.Get(ctx, client.ObjectKey{Name: m.node}, node)).To(Succeed())
			_, since := inventory.TaintModeOf(node)
			return since.Add(wait)
		}
		deadlines := map[string]time.Time{}
		for _, m := range nodes {
			Eventually(admissionOf(m)).Should(Equal(inventory.Closed))
			deadlines[m.claim] = deadlineOf(m)
			Eventually(events(apis.EventAwaitingCompletion)).Should(ContainElement(
				ContainSubstring("%s is closed and waits for this pod to end until %s", m.node, deadlines[m.claim].UTC().Format(time.RFC3339))))
		}
		restartKarpenter(func() {})
		// The new controller makes its first pass in this time, and must not start the wait again.
		Consistently(func() map[string]time.Time {
			return lo.SliceToMap(nodes, func(m machine) (string, time.Time) { return m.claim, deadlineOf(m) })
		}, 8*time.Second).Should(BeComparableTo(deadlines))
		Eventually(func() []string {
			removed := history.Removed()
			for _, claim := range removed {
				Expect(time.Now()).To(BeTemporally(">=", deadlines[claim]))
			}
			return removed
		}).WithPolling(50 * time.Millisecond).Should(ConsistOf(claimsOf(nodes...)))
		for _, j := range jobs {
			Eventually(j.status).Should(HaveField("Failed", BeEquivalentTo(1)))
		}
	})

	It("lets a rollout over 20 job nodes close two at a time and finish", longVariant, func() {
		nodes := dynamicPool("pool", 20, never)
		jobs := map[string]job{}
		for _, m := range nodes {
			jobs[m.node] = newJob(on(m), OnCompletion)
			create(jobs[m.node].Job)
		}
		Eventually(pods).Should(And(HaveLen(20), HaveEach(beRunning)))
		edit("pool", Budget("2"), NewTemplate)
		most := 0
		Eventually(func() []v1.NodeClaim {
			closed := nodesThatAre(inventory.Closed)
			most = max(most, len(closed))
			for _, node := range closed {
				if j, running := jobs[node]; running {
					j.succeed()
					delete(jobs, node)
				}
			}
			return claims()
		}, 8*time.Minute).Should(BeEmpty())
		Expect(jobs).To(BeEmpty())
		Expect(most).To(Equal(2))
	})
})

var _ = Describe("cluster-autoscaler's annotations", func() {
	It("count only under the flag", func() {
		startKarpenter("--honor-cluster-autoscaler-annotations")
		nodes := dynamicPool("pool", 5)
		anchor, guarded, agent, keptAgent, control := nodes[0], nodes[1], nodes[2], nodes[3], nodes[4]
		kubectl("annotate node %s %s cluster-autoscaler.kubernetes.io/scale-down-disabled=true", anchor.node, keptAgent.node)
		j := startJob(on(guarded), Annotated(apis.AutoscalerSafeToEvictAnnotationKey, "false"))
		place(control)
		// An owner that nothing will collect, and too large to fit anywhere else.
		for _, m := range []machine{agent, keptAgent} {
			place(m, CPU("3900m"), OwnedBy("agents.example/v1", "NodeAgent"), Annotated(apis.AutoscalerDaemonSetPodAnnotationKey, "true"))
		}
		edit("pool", Budget("100%"))
		expectGone(agent, control)
		Expect(settled("pool", 3)).To(ConsistOf(anchor, guarded, keptAgent))
		Expect(j.pods()).To(ConsistOf(beRunning))

		restartKarpenter(func() {})
		expectGone(anchor)
		// Both pods are ordinary now, so their nodes stay only because the simulation finds nothing better.
		Eventually(reasonsByClaim).Should(Equal(map[string]string{guarded.claim: "NoCheaperReplacement", keptAgent.claim: "NoCheaperReplacement"}))
	})
})
