package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// report changes the status of the job's pod, as its kubelet would.
func (j job) report(options ...PodOption) {
	GinkgoHelper()
	pod := &j.pods()[0]
	before := pod.DeepCopy()
	for _, option := range options {
		option(pod)
	}
	Expect(kube.Status().Patch(ctx, pod, client.MergeFrom(before))).To(Succeed())
}

func why(m machine) func() string {
	return func() string { return kubectl("scaledown why %s", m.claim) }
}

var _ = Describe("What ends a job:", func() {
	BeforeEach(func() { startKarpenter() })
	never, rollOut := ConsolidateAfter("Never"), []PoolOption{Budget("100%"), NewTemplate}
	failed := HaveField("Failed", BeEquivalentTo(1))

	It("a spot notice does at once, and a scheduled change does not", func() {
		nodes := dynamicPool("pool", 2, never)
		spot, scheduled := startJob(on(nodes[0]), OnCompletion), startJob(on(nodes[1]), OnCompletion)
		// This pod keeps the drain going, so that there is something to ask about.
		place(nodes[0], Protected)
		interrupt(nodes[1], "InstanceUnhealthy")
		interrupt(nodes[0], "SpotInterrupted")
		Eventually(spot.status, "20s").Should(failed)
		Expect(why(nodes[0])()).To(ContainSubstring("interrupted"))
		Eventually(records).Should(And(HaveLen(2), HaveEach(HaveField("Spec.Cause", "Interrupted"))))
		scheduled.succeed()
		expectGone(nodes[1])
	})

	It("a terminationGracePeriod does not for a request, and does for real drift", func() {
		grace := TemplateGrace(15 * time.Second)
		requested, drifted := dynamicPool("pool", 1, never, grace)[0], dynamicPool("drifting", 1, never, grace)[0]
		kept, lost := startJob(on(requested), OnCompletion), startJob(on(drifted), OnCompletion)
		edit("pool", Budget("100%"))
		kubectl("scaledown replace %s --yes", requested.claim)
		expectClosed(requested)
		edit("drifting", rollOut...)
		Eventually(lost.status).Should(failed)
		kept.succeed()
		expectGone(requested)
	})

	It("a known proxy that runs on does, and any other container is named", func() {
		nodes, anHourAgo := dynamicPool("pool", 2, never), time.Now().Add(-time.Hour)
		for i, name := range []string{"istio-proxy", "uploader"} {
			startJob(on(nodes[i]), OnCompletion, Sidecar(name)).report(Containers(Exited("main", 0, anHourAgo), Runs(name, anHourAgo)))
		}
		edit("pool", rollOut...)
		Eventually(history.Removed, "60s").Should(ConsistOf(nodes[0].claim))
		Expect(why(nodes[1])()).To(And(ContainSubstring("still run: uploader; that have ended: main"), Not(ContainSubstring("loses their work"))))
	})

	It("a sidecar that cannot be pulled does not, while the work runs", longVariant, func() {
		nodes, anHourAgo := dynamicPool("pool", 2, never), time.Now().Add(-time.Hour)
		early := func(pod *corev1.Pod) { pod.Status.StartTime = new(metav1.NewTime(anHourAgo)) }
		working := startJob(on(nodes[0]), OnCompletion, Sidecar("istio-proxy"))
		working.report(early, Containers(Runs("main", anHourAgo), Unpulled("istio-proxy")))
		startJob(on(nodes[1]), OnCompletion, Sidecar("istio-proxy")).report(early, Containers(Unpulled("main"), Runs("istio-proxy", anHourAgo)))
		edit("pool", rollOut...)
		expectGone(nodes[1])
		Consistently(history.Removed, loopTime).Should(ConsistOf(nodes[1].claim))
		working.succeed()
		expectGone(nodes[0])
	})

	It("a deadline that had passed when it landed does not", longVariant, func() {
		const wait = 40 * time.Second
		node := dynamicPool("pool", 1, never, Key(apis.MaxCompletionWaitAnnotationKey, wait.String()))[0]
		first := startJob(on(node), OnCompletion)
		edit("pool", rollOut...)
		expectClosed(node)
		edit("pool", func(pool *v1.NodePool) {
			always := v1.Budget{Nodes: "0", Schedule: new("* * * * *"), Duration: &metav1.Duration{Duration: time.Hour}}
			pool.Spec.Disruption.Budgets = append(pool.Spec.Disruption.Budgets, always)
		})
		Eventually(time.Now).Should(BeTemporally(">", inventory.TaintStateOf(nodeOf(node)).Closure.Deadline))
		landed := time.Now()
		startJob(on(node), OnCompletion)
		edit("pool", Budget("100%"))
		Eventually(first.status).Should(failed)
		Expect(time.Since(landed)).To(BeNumerically(">=", wait))
	})

	It("the end of a drain does, at the time that it is told", func() {
		node := dynamicPool("pool", 1, never, TemplateGrace(5*time.Minute))[0]
		j := startJob(on(node), OnCompletion, StopsWithin(5*time.Minute-20*time.Second))
		kubectl("delete nodeclaim %s --wait=false", node.claim)
		signal := claims()[0].DeletionTimestamp.Add(20 * time.Second)
		told := ContainSubstring("until " + signal.UTC().Format(time.RFC3339))
		Eventually(why(node), "10s").Should(told)
		Eventually(events(apis.EventAwaitingCompletion), "10s").Should(ContainElement(told))
		Eventually(j.pods).ShouldNot(ContainElement(beRunning))
		Expect(time.Now()).To(BeTemporally("~", signal.Add(10*time.Second), 10*time.Second))
	})

	It("its deadline does not under a PodDisruptionBudget that never opens, which is named at once", func() {
		node := staticPool(1, Key(apis.MaxCompletionWaitAnnotationKey, "1h"))[0]
		startJob(on(node), OnCompletion, App("train"))
		create(SinglePDB("train", MinAvailable("1")))
		kubectl("scale nodepool pool --replicas=0")
		expectClosed(node)
		Eventually(why(node), "10s").Should(And(ContainSubstring("PodDisruptionBudget default/train"), ContainSubstring("AwaitingCompletion")))
	})
})
