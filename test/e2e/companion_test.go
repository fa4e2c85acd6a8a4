package e2e

import (
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/sim/tools"
	"github.com/karpenter-scaledown/scaledown/internal/sim/web"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// "make conformance" runs these on older cores too, and is alone in running those labelled "long".
var _ = Describe("Beside stock, the companion", Label("companion"), func() {
	BeforeEach(func() { startStock() })
	open, never, whenEmpty := Budget("100%"), ConsolidateAfter("Never"), Policy(v1.ConsolidationPolicyWhenEmpty)

	It("explains, and without a power changes no decision", func() {
		installCompanion("annotateUnremovableNodes=true")
		m := dynamicPool("pool", 3, Key(apis.MinNodesAnnotationKey, "3"))
		guarded, working, idle := m[0], m[1], m[2]
		place(guarded, Protected)
		startJob(on(working), OnCompletion)
		kubectl("annotate nodeclaim %s %s=10", idle.claim, apis.DeprovisioningPriorityAnnotationKey)
		Eventually(reasonsByClaim).Should(Equal(map[string]string{guarded.claim: "DoNotDisruptPod", working.claim: "BudgetExhausted", idle.claim: "BudgetExhausted"}))
		Eventually(nodeOf).WithArguments(guarded).Should(And(
			HaveField("Status.Conditions", ContainElement(HaveField("Reason", "DoNotDisruptPod"))),
			HaveField("Annotations", HaveKeyWithValue("karpenter.sh/scale-down-disabled-reason", "DoNotDisruptPod"))))
		Eventually(events(apis.EventBlocksDisruption)).Should(HaveLen(1))
		Eventually(events(apis.EventKeyIgnored)).Should(ConsistOf(
			ContainSubstring("without --floors"), ContainSubstring("without --on-completion"), ContainSubstring("priority has no effect: it needs the extension")))
		var metrics strings.Builder
		Expect(web.Get(ctx, local.CompanionMetricsURL(), nil, &metrics)).To(Succeed())
		Expect(metrics.String()).To(And(ContainSubstring(`karpenter_scaledown_blocked_nodes{nodepool="pool",reason="DoNotDisruptPod"} 1`), Not(ContainSubstring("cost_per_hour"))))
		Expect(kubectl("scaledown why -o json")).To(And(ContainSubstring(`"stock": true`), ContainSubstring(`"companion"`), ContainSubstring("priority has no effect")))
		Expect(kubectl("get nodes,pods -o json")).NotTo(ContainSubstring(marks.CompanionHoldAnnotationKey))

		edit("pool", open)
		expectGone(working, idle)
	})

	// The control differs from the job's node only by the job. Its going shows that Karpenter has had its chance.
	DescribeTable("lets a job succeed with its neighbour in place, through kill -9 of both, and then its node goes, under",
		func(static bool, pool, trigger []PoolOption) {
			companion := installCompanion("onCompletion=true")
			var m []machine
			if static {
				needsStock("v1.8.0", "static pools")
				m = staticPool(3, pool...)
			} else {
				m = dynamicPool("pool", 3, pool...)
			}
			anchor, host, control := m[0], m[1], m[2]
			kubectl("annotate node %s karpenter.sh/do-not-disrupt=true", anchor.node)
			j := startStampedJob(on(host), OnCompletion)
			place(host, App("neighbour"))
			place(control)
			Eventually(reasonsByClaim).Should(HaveKeyWithValue(host.claim, "AwaitingCompletion"))

			companion.kill()
			edit("pool", trigger...)
			expectGone(control)
			restartKarpenter(companion.start)
			// Stock v1.14 sometimes also removes a static replacement that it has just launched, and tries again.
			Consistently(history.Removed, 20*time.Second).ShouldNot(ContainElement(BeElementOf(anchor.claim, host.claim)))
			Expect(podsOf("neighbour")()).To(ConsistOf(beRunning))

			j.succeed()
			Eventually(heldNodes).Should(BeEmpty())
			wakeConsolidation("pool")
			expectGone(host)
			Expect(nodeOf(anchor).Annotations).To(HaveKeyWithValue(v1.DoNotDisruptAnnotationKey, "true"))
		},
		Entry("consolidation", Label("long"), false, []PoolOption{TemplateGrace(time.Hour)}, []PoolOption{open}),
		Entry("drift", Label("long"), false, []PoolOption{never}, []PoolOption{open, NewTemplate}),
		Entry("drift with a terminationGracePeriod", false, []PoolOption{never, TemplateGrace(time.Hour)}, []PoolOption{open, NewTemplate}),
		Entry("static drift with a terminationGracePeriod", Label("long"), true, []PoolOption{TemplateGrace(time.Hour)}, []PoolOption{NewTemplate}),
	)

	It("keeps a job that starts while it is dead, by its admission policy", Label("long"), func() {
		values := []string{"onCompletion=true"}
		installCompanion(values...).kill()
		applyTemplate("admission-policy.yaml", values...)
		DeferCleanup(func() { kubectl("delete mutatingadmissionpolicies,mutatingadmissionpolicybindings companion") })
		m := dynamicPool("pool", 2, never, Key(apis.JobsRunToCompletionAnnotationKey, "true"))
		Eventually(func(g Gomega) {
			trial := Pod(Named("trial"), OfJob)
			g.Expect(kube.Create(ctx, trial, client.DryRunAll)).To(Succeed())
			g.Expect(*trial).To(beStamped)
		}).Should(Succeed())
		j := startJob(on(m[0]))
		place(m[1])
		edit("pool", open, NewTemplate)
		expectGone(m[1])
		Consistently(history.Removed, 20*time.Second).Should(ConsistOf(m[1].claim))
		j.succeed()
		expectGone(m[0])
	})

	It("keeps a job past its deadline on which a user has written do-not-disrupt", Label("long"), func() {
		needsStock("v1.14.0", "a stamp that differs from a user's")
		installCompanion("onCompletion=true")
		m := dynamicPool("pool", 2, never, Key(apis.MaxCompletionWaitAnnotationKey, "10s"))
		j := startStampedJob(on(m[0]), OnCompletion)
		startStampedJob(on(m[1]), OnCompletion)
		kubectl("annotate pod %s --overwrite karpenter.sh/do-not-disrupt=true", j.pods()[0].Name)
		edit("pool", open, NewTemplate)
		expectGone(m[1])
		Consistently(history.Removed, 20*time.Second).ShouldNot(ContainElement(m[0].claim))
		j.succeed()
		expectGone(m[0])
	})

	It("keeps what cluster-autoscaler's annotations protect", Label("long"), func() {
		installCompanion("honorClusterAutoscalerAnnotations=true")
		m := dynamicPool("pool", 3, never)
		j := startStampedJob(on(m[0]), Annotated(apis.AutoscalerSafeToEvictAnnotationKey, "false"))
		kubectl("annotate node %s %s=true", m[1].node, apis.AutoscalerScaleDownDisabledAnnotationKey)
		Eventually(heldNodes).Should(ConsistOf(m[1].node))
		edit("pool", open, NewTemplate)
		expectGone(m[2])
		Consistently(history.Removed, 20*time.Second).Should(ConsistOf(m[2].claim))
		j.succeed()
		kubectl("annotate node %s %s-", m[1].node, apis.AutoscalerScaleDownDisabledAnnotationKey)
		expectGone(m...)
	})

	It("logs once that it may not write Nodes, and goes on", Label("long"), func() {
		refuseNodeWrites()
		installCompanion()
		m := dynamicPool("pool", 2)
		Eventually(reasonsByClaim).Should(Equal(map[string]string{m[0].claim: "BudgetExhausted", m[1].claim: "BudgetExhausted"}))
		place(m[0], Protected)
		Eventually(reasonsByClaim).Should(HaveKeyWithValue(m[0].claim, "DoNotDisruptPod"))
		Expect(strings.Count(companionLog(), "the nodes are managed")).To(Equal(1))
	})

	It("is not taken for the extension by remove", Label("long"), func() {
		needsStock("v1.8.0", "static pools")
		installCompanion()
		m := staticPool(2)
		Eventually(reasonsByClaim).Should(HaveEach("NodeGroupMinSizeReached"))
		refusal, err := local.Kubectl(ctx, nil, "scaledown", "remove", m[0].node, "--yes", "--probe-timeout=3s")
		Expect(err).To(MatchError(ContainSubstring("exit status 3")))
		Expect(refusal).To(ContainSubstring("--stock"))
		Expect(history.Removed()).To(BeEmpty())
	})

	It("lets a job succeed while its deleted node drains", Label("long"), func() {
		installCompanion("onCompletion=true")
		m := dynamicPool("pool", 1, never, Key(apis.JobsRunToCompletionAnnotationKey, "true"))[0]
		j := startStampedJob(on(m))
		place(m, App("neighbour"))
		kubectl("delete nodepool pool --wait=false")
		Eventually(podsOf("neighbour")).Should(BeEmpty())
		Consistently(j.pods, 10*time.Second).Should(ConsistOf(beRunning))
		j.succeed()
		expectGone(m)
	})

	It("lets a job have its signal at once on a spot notice, and not on a scheduled change", Label("long"), func() {
		installCompanion("onCompletion=true")
		m := dynamicPool("pool", 2, never)
		spot, scheduled := startStampedJob(on(m[0]), OnCompletion), startStampedJob(on(m[1]), OnCompletion)
		interrupt(m[1], "InstanceUnhealthy")
		interrupt(m[0], "SpotInterrupted")
		Eventually(spot.status, "20s").Should(HaveField("Failed", BeEquivalentTo(1)))
		Eventually(records).Should(And(HaveLen(2), HaveEach(HaveField("Spec.Cause", "Interrupted"))))
		scheduled.succeed()
		expectGone(m...)
	})

	It("closes drifted nodes within the budget, and lets a job be evicted at its deadline and not before, across a crash", Label("long"), func() {
		const wait = 45 * time.Second
		companion := installCompanion("onCompletion=true")
		m := dynamicPool("pool", 2, never, Key(apis.MaxCompletionWaitAnnotationKey, wait.String()), TemplateGrace(time.Hour))
		jobs := lo.SliceToMap(m, func(m machine) (string, job) { return m.node, startStampedJob(on(m), OnCompletion) })
		create(DaemonSet("agent"))
		bootIn(10 * time.Second)
		edit("pool", Budget("1"), NewTemplate)
		Eventually(nodesThatAre).WithArguments(inventory.Closed).Should(HaveLen(1))
		closed, _ := lo.Find(m, func(m machine) bool { return admissionOf(m)() == inventory.Closed })
		expectClosed(closed)
		deadline := inventory.TaintStateOf(nodeOf(closed)).Closure.Deadline
		Expect(events(apis.EventAwaitingCompletion)()).To(ContainElement(ContainSubstring("waits for this pod to end until %s", deadline.Format(time.RFC3339))))

		companion.kill()
		companion.start()
		Eventually(history.Removed).WithPolling(50 * time.Millisecond).Should(ConsistOf(closed.claim))
		Expect(time.Now()).To(BeTemporally(">=", deadline))
		Eventually(jobs[closed.node].status).Should(HaveField("Failed", BeEquivalentTo(1)))
		delete(jobs, closed.node)
		lo.Values(jobs)[0].succeed()
		expectGone(m...)
	})

	It("reopens a closed node for a pod that can run nowhere else", Label("long"), func() {
		installCompanion("onCompletion=true")
		m := dynamicPool("pool", 1, never)[0]
		j := startStampedJob(on(m), OnCompletion, App("leader"))
		edit("pool", open, NewTemplate)
		expectClosed(m)
		create(deployment("follower", 1, Beside("leader", corev1.LabelHostname)))
		Eventually(podsOf("follower")).Should(ConsistOf(And(beRunning, HaveField("Spec.NodeName", m.node))))
		expectClosed(m)
		Expect(j.pods()).To(ConsistOf(beRunning))
	})

	It("steers a surplus node of a WhenEmpty pool only, and stops while Karpenter needs its room", Label("long"), func() {
		installCompanion("onCompletion=true")
		batch, other := dynamicPool("batch", 2, whenEmpty), dynamicPool("other", 2)
		jobs := map[string]job{}
		for pool, machines := range map[string][]machine{"batch": batch, "other": other} {
			for _, m := range machines {
				jobs[m.node] = startStampedJob(on(m), OnCompletion, CPU("1"), inPool(pool))
			}
		}
		steered := func() []string { return nodesThatAre(inventory.Steered) }
		Eventually(steered).Should(ConsistOf(BeElementOf(batch[0].node, batch[1].node)))

		// Too large for what is left on either node, and with no launch to end its wait.
		edit("batch", func(pool *v1.NodePool) { pool.Spec.Limits = v1.Limits{corev1.ResourceCPU: resource.MustParse("0")} })
		large := deployment("large", 1, CPU("3500m"), inPool("batch"))
		create(large)
		Eventually(steered).Should(BeEmpty())
		kubectl("delete deployment large")

		Eventually(steered).Should(HaveLen(1))
		surplus, _ := lo.Find(batch, func(m machine) bool { return admissionOf(m)() == inventory.Steered })
		Expect(startStampedJob(OnCompletion, CPU("1"), inPool("batch")).pods()).To(ConsistOf(HaveField("Spec.NodeName", Not(Equal(surplus.node)))))
		jobs[surplus.node].succeed()
		edit("batch", open)
		expectGone(surplus)
		Expect(history.Launched()).To(HaveLen(4))
	})

	It("keeps a floor exactly, also while it is dead, until cleanup takes all of it away", func() {
		companion := installCompanion("floors=true", "onCompletion=true")
		m := dynamicPool("pool", 4, Key(apis.MinNodesAnnotationKey, "2"))
		j := startStampedJob(on(m[3]), OnCompletion)
		Eventually(heldNodes).Should(And(HaveLen(2), ContainElement(m[3].node)))
		refusal, err := local.Kubectl(ctx, nil, "scaledown", "cleanup")
		Expect(err).To(MatchError(ContainSubstring("exit status 3")))
		Expect(refusal).To(ContainSubstring("the companion is running"))
		Eventually(func() []string { return lo.Values(reasonsByClaim()) }).Should(ConsistOf("AwaitingCompletion", "NodeGroupMinSizeReached", "BudgetExhausted", "BudgetExhausted"))

		companion.kill()
		edit("pool", open)
		kept := settled("pool", 2)
		Expect(heldNodes()).To(ConsistOf(kept[0].node, kept[1].node))

		Expect(kubectl("scaledown cleanup --timeout=1s")).To(ContainSubstring(j.pods()[0].Name))
		Expect(kubectl("get nodepools,nodeclaims,nodes,pods -o json")).NotTo(MatchRegexp("companion|do-not-disrupt|DisruptionBlocked|blocker.karpenter"))
		j.succeed()
		wakeConsolidation("pool")
		expectGone(m...)
	})

	It("lets drift replace the nodes of a floor, and then holds the new ones", Label("long"), func() {
		installCompanion("floors=true")
		m := dynamicPool("pool", 2, whenEmpty, Key(apis.MinNodesAnnotationKey, "2"))
		create(deployment("web", 2, CPU("3")))
		Eventually(podsOf("web")).Should(ConsistOf(beRunning, beRunning))
		Eventually(heldNodes).Should(HaveLen(2))
		bootIn(10 * time.Second)
		edit("pool", Budget("1"), NewTemplate)
		expectGone(m...)
		successors := settled("pool", 2)
		Eventually(heldNodes).Should(ConsistOf(successors[0].node, successors[1].node))

		control := dynamicPool("control", 1)[0]
		kubectl("delete deployment web")
		Eventually(pods).Should(BeEmpty())
		edit("control", open)
		expectGone(control)
		Consistently(func() []machine { return settled("pool", 2) }, 30*time.Second).Should(ConsistOf(successors))
	})

	It("stands down for the extension, and takes over again after a rollback", Label("long"), func() {
		needsStock(currentStock().Version, "the extension's CRDs")
		installCompanion("onCompletion=true", "floors=true")
		m := dynamicPool("pool", 2, never, TemplateGrace(time.Hour))
		j := startStampedJob(on(m[0]), OnCompletion)
		edit("pool", open, NewTemplate)
		expectGone(m[1])
		expectClosed(m[0])
		closure := inventory.TaintStateOf(nodeOf(m[0])).Closure

		stock := local.Stock
		restartKarpenter(func() { local.Stock, local.ControllerPath = tools.Stock{}, filepath.Join(bin, "karpenter-kwok") })
		Eventually(heldNodes).Should(BeEmpty())
		Eventually(j.pods).ShouldNot(ContainElement(beStamped))
		Eventually(events(apis.EventCompanionStandingDown)).ShouldNot(BeEmpty())
		Consistently(j.pods, 25*time.Second).Should(ConsistOf(And(beRunning, Not(beStamped))))
		Expect(kubectl("scaledown why -o json")).To(ContainSubstring(`"stock": false`))

		restartKarpenter(func() {
			Eventually(heldNodes).Should(ConsistOf(m[0].node))
			local.Stock = stock
		})
		Consistently(history.Removed, 20*time.Second).Should(ConsistOf(m[1].claim))
		Expect(inventory.TaintStateOf(nodeOf(m[0])).Closure).To(Equal(closure))
		j.succeed()
		expectGone(m[0])
	})
})

// wakeConsolidation changes the spec of a pool whose budget is open. Otherwise stock may not look again for five minutes
// after a hold has been lifted.
func wakeConsolidation(pool string) {
	GinkgoHelper()
	edit(pool, Budget("99%"))
}
