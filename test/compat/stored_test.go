package compat

import (
	"slices"
	"strings"
	"time"

	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// closeAsReleased writes the taint, whose timeAdded is all that 0b08bbb stored of a deadline.
func (m machine) closeAsReleased(at time.Time) {
	GinkgoHelper()
	kubectl(`patch node %s --type=merge -p {"spec":{"taints":[{"key":%q,"effect":"NoSchedule","timeAdded":%q}]}}`,
		m.node, awaitingCompletion, at.UTC().Format(time.RFC3339))
}

// This is the upgrade without the released binaries: the specs write the marks by hand, while no controller runs.
var _ = Describe("The controller", forEachCheckout(func(c checkout) {
	JustAfterEach(showClusterOnFailure)

	It("carries on from the marks that 0b08bbb stores", func() {
		startCluster()
		c.startController()
		create(
			Pool("deadline", Replicas(2), Key(maxCompletionWait, "1h")),
			Pool("remove", Replicas(3)),
			Pool("group", Replicas(2), ByRack),
		)
		closed, named, group := initialized("deadline", 2), initialized("remove", 3), initialized("group", 2)
		Expect(local.KillController()).To(Succeed())

		By("taking off the conditions that 0b08bbb did not write on pools")
		pools := &v1.NodePoolList{}
		Expect(kube.List(ctx, pools)).To(Succeed())
		for _, pool := range pools.Items {
			pool.Status.Conditions = slices.DeleteFunc(pool.Status.Conditions, func(c status.Condition) bool { return strings.HasPrefix(c.Type, "ScaleDown") })
			Expect(kube.Status().Update(ctx, &pool)).To(Succeed())
		}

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

		c.expectTakenOver()

		By("cleaning up the marks that only wait to be read")
		Expect(local.KillController()).To(Succeed())
		kubectl("annotate nodeclaim/%s node/%s karpenter.sh/successor-of=%s,%s", named[2].claim, named[2].node, group[0].uid, group[1].uid)
		kubectl("taint node %s karpenter.sh/drifted:PreferNoSchedule", named[2].node)
		kubectl("annotate nodepool remove karpenter.sh/scaledown-probe=ABCDEFGHIJKLMNOPQRSTUVWXYZ")
		Expect(run(c.scaledown("cleanup --timeout=1ms"))).To(gexec.Exit(0))
		expectNoMarks()
	})

	It("carries on from the marks that 3eeb2e0 stores", func() {
		const pause = time.Hour
		startCluster()
		c.startController()
		create(
			Pool("deadline", Replicas(1), Key(maxCompletionWait, "1h")),
			Pool("reopened", Replicas(1)),
			Pool("remove", Replicas(2)),
			Pool("turn", Replicas(2), Budget("0"), Key("karpenter.sh/rollout-domain-label", RackLabel)),
			Pool("pause", Replicas(1), Budget("0"), Key("karpenter.sh/rollout-pause", pause.String())),
			Pool("surge", Replicas(1)),
		)
		closed, reopened, paused := initialized("deadline", 1)[0], initialized("reopened", 1)[0], initialized("pause", 1)[0]
		named, domains := initialized("remove", 2), initialized("turn", 2)
		initialized("surge", 1)
		released := startSurging("surge", time.Hour)
		drift("turn")
		drift("pause")
		for _, m := range append(domains, paused) {
			Eventually(m.getClaim).Should(HaveField("Status.Conditions", ContainElement(HaveField("Type", "Drifted"))))
		}
		Expect(local.KillController()).To(Succeed())
		now := time.Now().Truncate(time.Second)
		stamp := func(at time.Time) string { return at.UTC().Format(time.RFC3339) }

		By("leaving a deadline that was set long after the closing, and a cordon of ours on a node that is needed again")
		since, deadline := now.Add(-2*time.Hour), now.Add(30*time.Minute)
		job := closed.startJob(onCompletion)
		kubectl("scale nodepool deadline --replicas=0")
		closed.closeAsReleased(since)
		kubectl(`annotate node %s karpenter.sh/closed={"since":%q,"wait":"1h0m0s","deadline":%q}`, closed.node, stamp(since), stamp(deadline))
		reopened.startJob(onCompletion)
		kubectl(`patch node %s --type=merge -p {"spec":{"unschedulable":true,"taints":[{"key":%q,"effect":"PreferNoSchedule","timeAdded":%q}]}}`,
			reopened.node, awaitingCompletion, stamp(since))
		kubectl(`annotate node %s karpenter.sh/closed={"since":%q,"cordoned":true}`, reopened.node, stamp(since))

		By("leaving a node to remove, though the order would take the idle one, and though the pool has lost its list")
		named[0].startJob()
		kubectl("scale nodepool remove --replicas=1")
		kubectl(`annotate nodeclaim %s karpenter.sh/remove-requested=%s`, named[0].claim,
			kubectl(`get nodepool remove -o go-template={"replicas":1,"generation":{{.metadata.generation}},"pool":"{{.metadata.uid}}"}`))

		By("leaving the turn with a domain that waits for a job, though the order would begin with the other")
		domains[0].intoDomain("a")
		domains[1].intoDomain("b")
		kubectl("annotate nodeclaim %s karpenter.sh/deprovisioning-priority=1", domains[0].claim)
		awaited := domains[1].startJob(onCompletion)
		kubectl(`annotate nodepool turn karpenter.sh/rollout={"label":%q,"value":"b","since":%q}`, RackLabel, stamp(now))

		By("leaving a pause that ends soon")
		resumes := now.Add(40 * time.Second)
		kubectl(`annotate nodepool pause karpenter.sh/rollout={"since":%q,"ended":%q,"size":1,"done":1}`, stamp(since), stamp(resumes.Add(-pause)))
		for _, pool := range []string{"turn", "pause"} {
			kubectl(`patch nodepool %s --type=merge -p {"spec":{"disruption":{"budgets":[{"nodes":"1"}]}}}`, pool)
		}

		By("leaving a released pod on a node that nothing wants gone")
		hash := released.Labels["pod-template-hash"]
		kubectl(`annotate pod %s %s={"hash":%q,"since":%q,"deadline":%q,"replicas":1,"ready":1}`, released.Name, surgeReleased, hash, stamp(now), stamp(deadline))
		kubectl(`patch pod %s --type=json -p [%s,%s]`, released.Name,
			`{"op":"remove","path":"/metadata/labels/pod-template-hash"}`, `{"op":"replace","path":"/metadata/ownerReferences/0/controller","value":false}`)
		Eventually(surgingPods).Should(HaveLen(2))

		c.startController(surgeFlag)
		Expect(time.Now()).To(BeTemporally("<", resumes), "the pause must still be running")
		Eventually(paused.chosen).Should(BeTrue())
		Expect(time.Now()).To(BeTemporally(">=", resumes))
		Eventually(machinesOf).WithArguments("remove").Should(ConsistOf(named[1]))
		Eventually(surgingPods).Should(ConsistOf(And(HaveField("UID", released.UID), beReady, beOwned)))
		Eventually(reopened.getNode).Should(HaveField("Spec", And(HaveField("Taints", BeEmpty()), HaveField("Unschedulable", false))))
		Expect(c.deadlineOf(closed)).To(BeTemporally("==", deadline))
		Eventually(domains[0].condition).Should(HaveField("Reason", BeElementOf("AwaitingRolloutTurn", "RolloutStuck")))
		Expect(domains[1].closed()).To(BeTrue())
		c.expectTakenOver()
		endJob(awaited)
		endJob(job)
		Eventually(domains[1].chosen).Should(BeTrue())
		Eventually(closed.chosen).Should(BeTrue())
	})
}))

// expectTakenOver wants today's controller to have erased what the releases wrote on NodePools.
func (c checkout) expectTakenOver() {
	GinkgoHelper()
	if c == today {
		Eventually(kubectl).WithArguments("get nodepools -o jsonpath={.items[*].metadata.annotations}").
			ShouldNot(MatchRegexp(`karpenter\.sh/(removing|remove-next|rollout|scaledown-[a-z-]+)"`))
	}
}

// expectNoMarks looks for all that a release or today's product writes on objects.
func expectNoMarks() {
	GinkgoHelper()
	objects := kubectl("get nodepools,nodeclaims,nodes -o json")
	for _, mark := range []string{
		awaitingCompletion, disruptionBlocked, "karpenter.sh/drifted", "karpenter.sh/removing", "karpenter.sh/remove-next", "karpenter.sh/successor-of",
		"karpenter.sh/scaledown-settings", "karpenter.sh/scaledown-probe", "karpenter.sh/scale-down-disabled-reason",
		"karpenter.sh/closed", "karpenter.sh/nodepool-keys", "karpenter.sh/remove-requested", `"karpenter.sh/rollout"`, `"unschedulable": true`,
	} {
		Expect(objects).NotTo(ContainSubstring(mark))
	}
}
