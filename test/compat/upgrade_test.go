package compat

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	"github.com/onsi/gomega/types"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// startRelease starts a cluster as a user of that release has it, without today's CRDs.
func (c checkout) startRelease(flags ...string) {
	GinkgoHelper()
	startCluster()
	c.startController(flags...)
	kubectl("delete --filename=%s", today.path("pkg", "apis", "crds"))
}

// upgrade installs the CRDs and then replaces the released controller with today's. It returns a time before that started.
func upgrade(meanwhile func(), flags ...string) time.Time {
	GinkgoHelper()
	crds := today.path("pkg", "apis", "crds")
	kubectl("apply --server-side --filename=%s", crds)
	kubectl("wait --for=condition=Established --filename=%s", crds)
	Expect(local.KillController()).To(Succeed())
	meanwhile()
	before := time.Now()
	today.startController(flags...)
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
	create(RefuseToDelete(m.claim)...)
	tryDelete := func() error { return kube.Delete(ctx, m.getClaim(), client.DryRunAll) }
	Eventually(tryDelete).Should(HaveOccurred())
	return func() {
		kubectl("delete validatingadmissionpolicybindings --all")
		Eventually(tryDelete).Should(Succeed())
	}
}

var _ = forEachRelease("An upgrade from", func(release checkout) {
	JustAfterEach(showClusterOnFailure)
	BeforeEach(func() { release.startRelease() })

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
		drift("drifted")
		kubectl("scale nodepool daemons forever --replicas=0")
		deadlines := map[machine]time.Time{daemons: daemons.closedAt().Add(time.Hour), drifted: drifted.closedAt().Add(time.Hour), forever: {}}
		kubectl("scale nodepool near --replicas=0")
		deadlines[near] = near.closedAt().Add(wait)
		conditions := map[machine]status.Condition{}
		for m, deadline := range deadlines {
			Eventually(m.condition).Should(HaveField("Reason", "AwaitingCompletion"))
			conditions[m] = m.condition()
			Expect(release.deadlineOf(m)).To(BeTemporally("==", deadline))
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

	It("finishes a remove that waits, and takes no other node", func() {
		create(Pool("pool", Replicas(3)))
		m := initialized("pool", 3)
		// The order would take an idle one.
		job := m[0].startJob(onCompletion)
		outputOf(run(release.scaledown("remove %s --yes", m[0].node)))
		m[0].closedAt()

		upgrade(func() {})
		today.expectTakenOver()
		// Whatever the request now rests on must outlast a restart.
		Expect(local.KillController()).To(Succeed())
		today.startController()
		repeated := start(today.scaledown("remove %s --yes --wait", m[0].node))
		Consistently(machinesOf, 5*time.Second).WithArguments("pool").Should(ConsistOf(m))
		Expect(m[0].closed()).To(BeTrue())
		Expect(repeated).NotTo(gexec.Exit())

		endJob(job)
		Eventually(repeated).Should(gexec.Exit(0))
		Consistently(machinesOf, 3*time.Second).WithArguments("pool").Should(ConsistOf(m[1:]))
		Expect(kubectl("get nodepool pool -o jsonpath={.spec.replicas}")).To(Equal("2"))
		Eventually(records).WithArguments("pool").Should(ConsistOf(removalOf(m[0], "ScaledDown")))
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
		today.expectTakenOver()
		Eventually(records).WithArguments("pool").Should(ConsistOf(removalOf(group[1], "ScaledDown")))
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

// removalOf matches the finished record of the machine's removal.
func removalOf(m machine, cause string) types.GomegaMatcher {
	return And(HaveField("Status.Phase", BeEquivalentTo("Removed")), HaveField("Spec.Cause", cause),
		HaveField("Spec.Nodes", ContainElement(HaveField("UID", m.uid))))
}

// releasedTurn reads what the release has stored of the pool's rollout. It is zero while there is none.
func releasedTurn() (turn struct{ Since, Ended time.Time }) {
	GinkgoHelper()
	if stored := kubectl(`get nodepool pool -o jsonpath={.metadata.annotations.karpenter\.sh/rollout}`); stored != "" {
		Expect(json.Unmarshal([]byte(stored), &turn)).To(Succeed())
	}
	return turn
}

// The first release had neither rollouts nor surges.
var _ = withRelease("An upgrade from the last release", func() {
	JustAfterEach(showClusterOnFailure)
	BeforeEach(func() { release.startRelease(surgeFlag) })

	It("leaves the turn with its domain, and then keeps the pause", func() {
		const pause = 20 * time.Second
		create(Pool("pool", Replicas(2), Key("karpenter.sh/rollout-domain-label", RackLabel), Key("karpenter.sh/rollout-pause", pause.String())))
		m := initialized("pool", 2)
		first, second := m[0], m[1]
		first.intoDomain("b")
		second.intoDomain("a")
		jobs := []*corev1.Pod{first.startJob(onCompletion), second.startJob(onCompletion)}
		kubectl("annotate nodeclaim %s karpenter.sh/deprovisioning-priority=1", first.claim)
		drift("pool")
		first.closedAt()
		Eventually(releasedTurn).ShouldNot(BeZero())
		since := releasedTurn().Since

		upgrade(func() {
			// A rollout that began anew would begin with this one.
			kubectl("annotate nodeclaim %s karpenter.sh/deprovisioning-priority=2", second.claim)
			endJob(jobs[1])
		}, surgeFlag)
		today.expectTakenOver()
		Eventually(records).WithArguments("pool").Should(ContainElement(HaveField("Status.Turn", And(
			Not(BeNil()), HaveField("Value", "b"), HaveField("Since.Time", BeTemporally("~", since, time.Second))))))
		Consistently(second.chosen, 15*time.Second).Should(BeFalse())
		Expect(first.closed()).To(BeTrue())

		endJob(jobs[0])
		var lastSeen time.Time
		Eventually(func() bool {
			now := time.Now()
			there := slices.Contains(machinesOf("pool"), first)
			if there {
				lastSeen = now
			}
			return there
		}).Should(BeFalse())
		Eventually(second.chosen).Should(BeTrue())
		// Times are stored in whole seconds.
		Expect(time.Since(lastSeen)).To(BeNumerically(">=", pause-time.Second))
	})

	It("neither cuts a running pause short nor begins it anew", func() {
		const (
			pause = 90 * time.Second
			// head is how much of the pause runs under the release.
			head = 45 * time.Second
		)
		create(Pool("pool", Replicas(2), Budget("1"), Key("karpenter.sh/rollout-pause", pause.String())))
		old := initialized("pool", 2)
		drift("pool")
		Eventually(releasedTurn).Should(HaveField("Ended", Not(BeZero())))
		ended := releasedTurn().Ended
		left := lo.Intersect(old, machinesOf("pool"))
		Expect(left).To(HaveLen(1))
		Eventually(time.Now).Should(BeTemporally(">", ended.Add(head)))

		upgraded := upgrade(func() {}, surgeFlag)
		today.expectTakenOver()
		Eventually(left[0].chosen).Should(BeTrue())
		Expect(time.Now()).To(And(BeTemporally(">=", ended.Add(pause).Truncate(time.Second)), BeTemporally("<", upgraded.Add(pause))))
	})

	It("moves a released pod without a gap, and leaves no orphan", func() {
		create(Pool("pool", Replicas(1)))
		old := initialized("pool", 1)[0]
		first := startSurging("pool", 30*time.Second)
		drift("pool")
		Eventually(surgingPods).Should(And(HaveLen(2), ContainElement(HaveField("Annotations", HaveKey(surgeReleased)))))

		upgrade(func() {}, surgeFlag)
		Eventually(func() []machine {
			Expect(surgingPods()).To(ContainElement(beReady))
			return machinesOf("pool")
		}, "4m", "100ms").ShouldNot(ContainElement(old))
		Eventually(surgingPods).Should(ConsistOf(And(beReady, beOwned, HaveField("UID", Not(Equal(first.UID))))))
	})
})
