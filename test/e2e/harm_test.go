package e2e

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/awslabs/operatorpkg/object"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// bootIn makes new nodes take that long to join, for the rest of the spec.
func bootIn(delay time.Duration) {
	GinkgoHelper()
	set := func(delay time.Duration) {
		kubectl(`patch kwoknodeclass default --type=merge --patch={"spec":{"nodeRegistrationDelay":%q}}`, delay)
	}
	set(delay)
	DeferCleanup(set, time.Duration(0))
}

func nodeOf(m machine) *corev1.Node {
	GinkgoHelper()
	node := &corev1.Node{}
	Expect(kube.Get(ctx, client.ObjectKey{Name: m.node}, node)).To(Succeed())
	return node
}

// expectClosed waits until the scheduler would put no ordinary pod on the machines.
func expectClosed(machines ...machine) {
	GinkgoHelper()
	for _, m := range machines {
		Eventually(nodeOf).WithArguments(m).Should(HaveField("Spec.Taints", ContainElement(And(
			HaveField("Key", BeElementOf(apis.AwaitingCompletionTaintKey, corev1.TaintNodeUnschedulable)), HaveField("Effect", corev1.TaintEffectNoSchedule)))))
	}
}

var _ = Describe("In company,", func() {
	BeforeEach(func() { startKarpenter() })
	never, whenEmpty := ConsolidateAfter("Never"), Policy(v1.ConsolidationPolicyWhenEmpty)

	It("a skip-reschedule pod of high priority costs no job its place", func() {
		class := PriorityClass(1000, corev1.PreemptLowerPriority)
		create(class)
		DeferCleanup(func() { Expect(kube.Delete(ctx, class)).To(Succeed()) })
		nodes := dynamicPool("pool", 3, whenEmpty)
		j := startJob(on(nodes[0]), OnCompletion, CPU("3"))
		create(deployment("urgent", 1, SkipReschedule, InClass(class), CPU("1")))
		Eventually(podsOf("urgent")).Should(ConsistOf(beRunning))
		// Its node is as empty as the third, and would go in the same command.
		edit("pool", Budget("100%"))
		Eventually(history.Removed).ShouldNot(BeEmpty())
		Consistently(history.Removed).Should(HaveLen(1))
		Expect(events("SkipRescheduleIgnored")()).To(HaveLen(1))
		j.succeed()
		Expect(history.Launched()).To(HaveLen(3))
	})

	It("no node goes for holding only filler while an ordinary pod waits for its room", func() {
		nodes := dynamicPool("pool", 2, whenEmpty, NodeLimit(1))
		place(nodes[0], SkipReschedule, CPU("3"))
		kubectl("cordon %s", nodes[1].node)
		place(nodes[1], SkipReschedule, CPU("3"))
		// The limit stands for a boot that takes long: no other room comes meanwhile.
		create(deployment("paying", 1, CPU("2")))
		Eventually(podsOf("paying")).Should(ConsistOf(HaveField("Status.Conditions", ContainElement(HaveField("Reason", corev1.PodReasonUnschedulable)))))
		edit("pool", Budget("100%"))
		expectGone(nodes[1])
		Expect(history.Removed()).To(ConsistOf(nodes[1].claim))
		kubectl("scale deployment paying --replicas=0")
		expectGone(nodes[0])
	})

	It("a group that drifts twice launches one node for the next job, though nodes start slowly", func() {
		const startup = "example.com/starting"
		first := dynamicPool("pool", 1, atomicPool, never)[0]
		startJob(on(first), OnCompletion)
		edit("pool", Budget("20"), NewTemplate)
		expectClosed(first)
		startJob(OnCompletion)
		second, _ := lo.Find(settled("pool", 2), func(m machine) bool { return m != first })
		edit("pool", func(pool *v1.NodePool) {
			pool.Spec.Template.Spec.StartupTaints = []corev1.Taint{{Key: startup, Effect: corev1.TaintEffectNoSchedule}}
		})
		expectClosed(second)
		third := newJob(OnCompletion)
		create(third.Job)
		var starting machine
		Eventually(func() string {
			claim, _ := lo.Find(claims(), func(c v1.NodeClaim) bool { return c.Name != first.claim && c.Name != second.claim })
			starting.node = claim.Status.NodeName
			return starting.node
		}).ShouldNot(BeEmpty())
		Consistently(nodeOf, 8*time.Second).WithArguments(starting).Should(HaveField("Spec.Taints", Not(ContainElement(HaveField("Key", apis.AwaitingCompletionTaintKey)))))
		kubectl("taint node %s %s-", starting.node, startup)
		Eventually(third.pods).Should(ConsistOf(beRunning))
		Consistently(nodeOf, 5*time.Second).WithArguments(starting).Should(HaveField("Spec.Taints", BeEmpty()))
		Expect(history.Launched()).To(HaveLen(3))
	})

	It("a remove takes its nodes and no others, though another is lost and the pool is replaced", func() {
		nodes := staticPool(4)
		jobs := []job{startJob(on(nodes[0]), OnCompletion), startJob(on(nodes[1]), OnCompletion)}
		kubectl("scaledown remove %s %s --yes", nodes[0].node, nodes[1].node)
		pool := Pool("pool", Replicas(2))
		pool.SetGroupVersionKind(object.GVK(pool))
		Expect(local.Kubectl(ctx, bytes.NewReader(lo.Must(json.Marshal(pool))), "replace", "-f", "-")).Error().NotTo(HaveOccurred())
		bootIn(5 * time.Second)
		kubectl("delete nodeclaim %s", nodes[2].claim)
		Expect(settled("pool", 4)).To(ContainElements(nodes[0], nodes[1], nodes[3]))
		restartKarpenter(func() {})
		for _, j := range jobs {
			j.succeed()
		}
		Expect(settled("pool", 2)).To(ContainElement(nodes[3]))
		Expect(history.Removed()).To(ConsistOf(claimsOf(nodes[:3]...)))
		Expect(history.Launched()).To(HaveLen(5))
	})

	It("a Job finishes on a deleted pool's node, across a crash", func() {
		nodes := dynamicPool("pool", 2, Key(apis.JobsRunToCompletionAnnotationKey, "true"))
		j := startJob(on(nodes[0]))
		// This drain lasts until the next controller has got to it.
		place(nodes[1], App("held"))
		create(PDB("held", "held"))
		Eventually(claims).Should(ContainElement(HaveField("Status.Conditions", ContainElement(HaveField("Reason", "AwaitingCompletion")))))
		kubectl("delete nodepool pool")
		Eventually(history.Removed).Should(HaveLen(2))
		restartKarpenter(func() { kubectl("delete pdb held") })
		expectGone(nodes[1])
		j.succeed()
		expectGone(nodes[0])
	})

	It("a closed node keeps a DaemonSet's pod through a roll and a loss, and takes no other pod", func() {
		nodes := staticPool(1)
		create(DaemonSet("agent"))
		j := startJob(on(nodes[0]), OnCompletion)
		kubectl("scale nodepool pool --replicas=0")
		expectClosed(nodes[0])
		create(deployment("web", 1))
		kubectl("set image daemonset/agent main=next")
		Eventually(podsOf("agent")).Should(ConsistOf(And(beRunning, HaveField("Spec.Containers", ConsistOf(HaveField("Image", "next"))))))
		kubectl("delete pod -l app=agent")
		Eventually(podsOf("agent")).Should(ConsistOf(beRunning))
		Expect(podsOf("web")()).To(ConsistOf(HaveField("Spec.NodeName", "")))
		j.succeed()
		expectGone(nodes[0])
	})

	It("a pipeline's step runs beside its placeholder on a drifted node, which goes after the run", func() {
		nodes := dynamicPool("pool", 1, never)
		create(DaemonSet("agent"))
		placeholder := startJob(on(nodes[0]), OnCompletion, App("run"))
		edit("pool", Budget("100%"), NewTemplate)
		expectClosed(nodes[0])
		step := startJob(Beside("run", corev1.LabelHostname))
		expectClosed(nodes[0])
		step.succeed()
		placeholder.succeed()
		expectGone(nodes[0])
		Expect(history.Launched()).To(HaveLen(1))
	})
})
