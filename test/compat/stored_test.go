package compat

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// closeAsReleased writes the release's taint, whose timeAdded is all that the release stored of a deadline.
func (m machine) closeAsReleased(at time.Time) {
	GinkgoHelper()
	kubectl(`patch node %s --type=merge -p {"spec":{"taints":[{"key":%q,"effect":"NoSchedule","timeAdded":%q}]}}`,
		m.node, awaitingCompletion, at.UTC().Format(time.RFC3339))
}

// This is the upgrade without the released binary: the spec writes the marks by hand, while no controller runs.
var _ = Describe("The controller", forEachCheckout(func(c checkout) {
	JustAfterEach(showClusterOnFailure)

	It("carries on from the marks that the release stores", func() {
		startCluster()
		c.startController()
		create(
			Pool("deadline", Replicas(2), Key(maxCompletionWait, "1h")),
			Pool("remove", Replicas(3)),
			Pool("group", Replicas(2), ByRack),
		)
		closed, named, group := initialized("deadline", 2), initialized("remove", 3), initialized("group", 2)
		Expect(local.KillController()).To(Succeed())

		By("leaving two nodes to remove, though the order would take the idle one")
		awaited := named[0].startJob(onCompletion)
		named[1].startJob()
		named[0].closeAsReleased(time.Now())
		kubectl(`patch nodepool remove --type=merge -p {"spec":{"replicas":1},"metadata":{"annotations":{"karpenter.sh/remove-next":"%s,%s"}}}`,
			named[0].uid, named[1].uid)

		By("leaving a group half removed, though replicas wants it to stay")
		intoRack(group...)
		kubectl("annotate nodepool group karpenter.sh/removing=%s,%s", group[0].uid, group[1].uid)
		kubectl("delete nodeclaim %s --wait=false", group[0].claim)

		By("leaving one deadline that is near and one that is far")
		evictedAt := watchEviction(closed[0].startJob(onCompletion))
		closed[1].startJob(onCompletion)
		kubectl("scale nodepool deadline --replicas=0")
		near, far := time.Now().Add(15*time.Second).Truncate(time.Second), time.Now().Add(30*time.Minute).Truncate(time.Second)
		closed[0].closeAsReleased(near.Add(-time.Hour))
		closed[1].closeAsReleased(far.Add(-time.Hour))

		c.startController()
		Eventually(machinesOf).WithArguments("group").ShouldNot(ContainElement(BeElementOf(group)))
		Eventually(machinesOf).WithArguments("remove").Should(ConsistOf(named[0], named[2]))
		Expect(named[0].closed()).To(BeTrue())
		endJob(awaited)
		Eventually(machinesOf).WithArguments("remove").Should(ConsistOf(named[2]))
		Eventually(evictedAt).Should(BeTemporally(">=", near))
		Eventually(closed[1].condition).Should(HaveField("Reason", "AwaitingCompletion"))
		Expect(closed[1].closed()).To(BeTrue())
		Expect(c.deadlineOf(closed[1])).To(BeTemporally("==", far))

		By("cleaning up the marks that only wait to be read")
		Expect(local.KillController()).To(Succeed())
		kubectl("annotate nodeclaim/%s node/%s karpenter.sh/successor-of=%s,%s", named[2].claim, named[2].node, group[0].uid, group[1].uid)
		kubectl("taint node %s karpenter.sh/drifted:PreferNoSchedule", named[2].node)
		kubectl("annotate nodepool remove karpenter.sh/scaledown-probe=ABCDEFGHIJKLMNOPQRSTUVWXYZ")
		Expect(run(c.scaledown("cleanup --timeout=1ms"))).To(gexec.Exit(0))
		expectNoMarks()
	})
}))

// expectNoMarks looks for all that the release or today's product writes on objects.
func expectNoMarks() {
	GinkgoHelper()
	objects := kubectl("get nodepools,nodeclaims,nodes -o json")
	for _, mark := range []string{
		awaitingCompletion, disruptionBlocked, "karpenter.sh/drifted", "karpenter.sh/removing", "karpenter.sh/remove-next", "karpenter.sh/successor-of",
		"karpenter.sh/scaledown-settings", "karpenter.sh/scaledown-probe", "karpenter.sh/scale-down-disabled-reason",
		"karpenter.sh/closed", "karpenter.sh/nodepool-keys", "karpenter.sh/remove-requested", `"unschedulable": true`,
	} {
		Expect(objects).NotTo(ContainSubstring(mark))
	}
}
