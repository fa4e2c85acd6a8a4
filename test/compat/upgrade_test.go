package compat

import (
	"fmt"
	"strings"
	"time"

	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// upgrade replaces the released controller with today's, and returns a time before today's started.
func upgrade(meanwhile func()) time.Time {
	GinkgoHelper()
	Expect(local.KillController()).To(Succeed())
	meanwhile()
	before := time.Now()
	today.startController()
	return before
}

// closedAt waits until the release has closed the node.
func (m machine) closedAt() time.Time {
	GinkgoHelper()
	Eventually(m.closed).Should(BeTrue())
	return taintOf(m.getNode()).TimeAdded.Time
}

// refuseToDelete makes the API server refuse every delete of the NodeClaim until the returned function is called.
func (m machine) refuseToDelete() (relent func()) {
	GinkgoHelper()
	output, err := local.Kubectl(ctx, strings.NewReader(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: refuse}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [karpenter.sh], apiVersions: [v1], operations: [DELETE], resources: [nodeclaims]}]
  validations: [{expression: "oldObject.metadata.name != '%s'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: refuse}
spec: {policyName: refuse, validationActions: [Deny]}
`, m.claim)), "apply", "-f", "-")
	Expect(err).NotTo(HaveOccurred(), output)
	tryDelete := func() error { return kube.Delete(ctx, m.getClaim(), client.DryRunAll) }
	Eventually(tryDelete).Should(HaveOccurred())
	return func() {
		kubectl("delete validatingadmissionpolicybinding/refuse")
		Eventually(tryDelete).Should(Succeed())
	}
}

var _ = withRelease("An upgrade from the released controller", func() {
	JustAfterEach(showClusterOnFailure)
	BeforeEach(func() {
		startCluster()
		release.startController()
	})

	It("keeps closed nodes closed, and their deadlines", func() {
		const (
			wait = 2 * time.Minute
			// head is how much of the wait runs under the release. A wait that began anew would end that much too late.
			head = 45 * time.Second
		)
		create(
			Pool("near", Replicas(1), Key(maxCompletionWait, wait.String())),
			Pool("daemons", Replicas(1), Key(maxCompletionWait, "1h")),
			Pool("drifted", Replicas(1), TemplateGrace(time.Hour)),
			Pool("forever", Replicas(1)),
		)
		near, daemons, drifted, forever := initialized("near", 1)[0], initialized("daemons", 1)[0], initialized("drifted", 1)[0], initialized("forever", 1)[0]
		startDaemonSet("daemons")
		evictedAt := watchEviction(near.startJob(onCompletion))
		jobs := map[machine]*corev1.Pod{}
		for _, m := range []machine{daemons, drifted, forever} {
			jobs[m] = m.startJob(onCompletion)
		}
		kubectl(`patch nodepool drifted --type=merge -p {"spec":{"template":{"metadata":{"labels":{"template":"new"}}}}}`)
		kubectl("scale nodepool daemons forever --replicas=0")
		deadlines := map[machine]time.Time{daemons: daemons.closedAt().Add(time.Hour), drifted: drifted.closedAt().Add(time.Hour), forever: {}}
		kubectl("scale nodepool near --replicas=0")
		deadlines[near] = near.closedAt().Add(wait)
		conditions := map[machine]status.Condition{}
		for m, deadline := range deadlines {
			Eventually(m.condition).Should(HaveField("Reason", "AwaitingCompletion"))
			conditions[m] = m.condition()
			Expect(release.deadlineOf(m)).To(BeTemporally("==", deadline))
			Expect(today.deadlineOf(m)).To(BeTemporally("==", deadline), "the plugin may be upgraded first")
		}
		Eventually(time.Now).Should(BeTemporally(">", deadlines[near].Add(head-wait)))

		upgraded := upgrade(func() {})
		Expect(evictedAt()).To(BeZero(), "the deadline must still be running")
		Eventually(func() time.Time {
			for m := range jobs {
				Expect(m.closed()).To(BeTrue(), m.claim)
			}
			return evictedAt()
		}).ShouldNot(BeZero())
		Expect(evictedAt()).To(And(BeTemporally(">=", deadlines[near]), BeTemporally("<", upgraded.Add(wait))))
		for m, job := range jobs {
			Expect(today.deadlineOf(m)).To(BeTemporally("==", deadlines[m]), m.claim)
			Expect(m.condition()).To(And(HaveField("Reason", "AwaitingCompletion"), HaveField("LastTransitionTime", conditions[m].LastTransitionTime)))
			pool := m.getClaim().Labels["karpenter.sh/nodepool"]
			endJob(job)
			Eventually(machinesOf).WithArguments(pool).ShouldNot(ContainElement(m))
		}
	})

	It("serves the released plugin's remove --wait, whether it began before or after", func() {
		create(Pool("pool", Replicas(4)))
		m := initialized("pool", 4)
		before, after, bystanders := m[0], m[1], m[2:]
		// The order would take the idle bystanders.
		jobs := []*corev1.Pod{before.startJob(onCompletion), after.startJob(onCompletion)}
		first := start(release.scaledown("remove %s --yes --wait", before.node))
		before.closedAt()

		upgrade(func() {})
		repeated := start(release.scaledown("remove %s --yes --wait", before.node))
		second := start(release.scaledown("remove %s --yes --wait", after.node))
		Eventually(after.condition).Should(HaveField("Reason", "AwaitingCompletion"))
		Eventually(after.closed).Should(BeTrue())
		Expect(before.closed()).To(BeTrue())
		Expect([]*gexec.Session{first, repeated, second}).NotTo(ContainElement(gexec.Exit()))

		endJob(jobs[0])
		Eventually(first).Should(gexec.Exit(0))
		Eventually(repeated).Should(gexec.Exit(0))
		Expect(machinesOf("pool")).To(ConsistOf(m[1:]))
		Expect(second).NotTo(gexec.Exit())
		endJob(jobs[1])
		Eventually(second).Should(gexec.Exit(0))
		Consistently(machinesOf, 3*time.Second).WithArguments("pool").Should(ConsistOf(bystanders))
		Expect(kubectl("get nodepool pool -o jsonpath={.spec.replicas}")).To(Equal("2"))
		Eventually(kubectl).WithArguments("get nodepool pool -o json").ShouldNot(ContainSubstring("karpenter.sh/remove-next"))
	})

	It("finishes a group that is half removed, though replicas has risen again", func() {
		create(Pool("pool", Replicas(2), ByRack))
		group := initialized("pool", 2)
		intoRack(group...)
		relent := group[1].refuseToDelete()
		kubectl("scale nodepool pool --replicas=0")
		Eventually(machinesOf).WithArguments("pool").Should(ConsistOf(group[1]))

		upgrade(func() {
			relent()
			kubectl("scale nodepool pool --replicas=2")
		})
		Eventually(machinesOf).WithArguments("pool").Should(And(HaveLen(2), Not(ContainElement(group[1]))))
		Eventually(kubectl).WithArguments("get nodepool pool -o json").ShouldNot(ContainSubstring("karpenter.sh/removing"))
	})

	It("reopens a node that the release closed, and cleans up after both", func() {
		create(Pool("reopened", Replicas(1)), Pool("closed", Replicas(1)))
		reopened, closed := initialized("reopened", 1)[0], initialized("closed", 1)[0]
		startDaemonSet("closed")
		for _, m := range []machine{reopened, closed} {
			m.startJob(onCompletion)
			outputOf(run(release.scaledown("remove %s --yes", m.node)))
			m.closedAt()
			Eventually(m.getNode).Should(HaveField("Annotations", HaveKey("karpenter.sh/scale-down-disabled-reason")))
		}

		upgrade(func() {})
		kubectl("scale nodepool reopened --replicas=1")
		Eventually(reopened.getNode).Should(HaveField("Spec", And(HaveField("Taints", BeEmpty()), HaveField("Unschedulable", false))))
		Consistently(machinesOf, 3*time.Second).WithArguments("reopened").Should(ConsistOf(reopened))

		Expect(local.KillController()).To(Succeed())
		outputOf(run(today.scaledown("cleanup --timeout=1ms")))
		expectNoMarks()
	})
})
