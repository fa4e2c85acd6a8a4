package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// stageLabel set to "unhealthy" keeps a pod from becoming ready.
const stageLabel = "kwok.x-k8s.io/stage"

// guardedPool has one node for each kind of closed PodDisruptionBudget, and one with a do-not-disrupt pod.
type guardedPool struct {
	// busy has three pods of web, whose budget is closed until the fourth, unready, has recovered.
	busy    machine
	unready *corev1.Pod
	// database has the pod of db, whose budget has a maxUnavailable of 0. The budget on shut could never open either.
	database, shut, protected machine
}

func newGuardedPool(kind poolKind, options ...PoolOption) guardedPool {
	GinkgoHelper()
	nodes := poolOf(kind, 4, options...)
	p := guardedPool{shut: nodes[0], protected: nodes[1]}
	place(p.shut, App("shut"), CPU("3"))
	place(p.protected, Protected, CPU("3"))
	p.unready = place(p.shut, App("web"), func(pod *corev1.Pod) { pod.Labels[stageLabel] = "unhealthy" })
	runApp("db", 1, CPU("3"))
	p.database, p.busy = nodes[2], nodes[3]
	if podsOf("db")()[0].Spec.NodeName != p.database.node {
		p.database, p.busy = p.busy, p.database
	}
	create(deployment("web", 3, CPU("1200m")))
	expectRunning("web", 4)

	web, db := PDB("web", "web"), PDB("db", "db")
	web.Spec.MinAvailable = new(intstr.FromInt32(3))
	db.Spec.MinAvailable, db.Spec.MaxUnavailable = nil, new(intstr.FromInt32(0))
	create(web, db, PDB("shut", "shut"))
	return p
}

func (p guardedPool) nodes() []machine { return []machine{p.busy, p.database, p.shut, p.protected} }

func busyFor(limit time.Duration) PoolOption {
	return Key(apis.DrainPastBusyPDBsAnnotationKey, limit.String())
}

var _ = Describe("A rollout past closed PDBs", longRollout, func() {
	BeforeEach(func() { startKarpenter() })

	DescribeTable("starts where one is busy or opens on a drain, and breaks none, through kill -9", func(kind poolKind) {
		p := newGuardedPool(kind)
		bootIn(5 * time.Second)
		rollout, web, db := watchRollout(p.nodes()), watchApp("web", 3), watchApp("db", 1)

		By("keeping every node while the busy budget has been closed for too long")
		edit("pool", NewTemplate, busyFor(time.Second), Budget("100%"))
		expectBlocked(p.busy, apis.ReasonPodDisruptionBudget, "longer than "+apis.DrainPastBusyPDBsAnnotationKey)
		Consistently(rollout.Begun, loopTime).Should(BeEmpty())

		By("starting past the busy budget alone")
		edit("pool", busyFor(time.Hour))
		Eventually(history.Removed).Should(ConsistOf(p.busy.claim))
		Expect(rollout.Begun()).To(ConsistOf(p.busy))

		By("starting past the database's")
		kubectl("annotate pdb db %s=true", apis.OpensOnDrainAnnotationKey)
		Eventually(history.Removed).Should(ConsistOf(p.busy.claim, p.database.claim))
		Expect(history.Launched()).To(HaveLen(6), "each needs a replacement")
		crash()
		expectBlocked(p.busy, apis.ReasonPodDisruptionBudget, "Draining since", "default/web")
		expectBlocked(p.database, apis.ReasonPodDisruptionBudget, "Draining since", "default/db")
		Consistently(func() []int { return []int{web.Pods(), db.Pods()} }, loopTime).Should(Equal([]int{4, 1}))

		By("draining once the budgets open")
		// The database first: the scheduler would spread web over both of a static pool's new nodes, and leave it no room.
		kubectl(`patch pdb db --type=merge --patch={"spec":{"maxUnavailable":1}}`)
		expectGone(p.database)
		expectRunning("db", 1)
		kubectl("label pod %s %s-", p.unready.Name, stageLabel)
		expectGone(p.busy)
		expectRunning("web", 4)
		Expect(web.FewestReady()).To(Equal(3))
		expectBlocked(p.shut, apis.ReasonPodDisruptionBudget, "default/shut")
		expectBlocked(p.protected, apis.ReasonDoNotDisruptPod)
		Expect(rollout.Begun()).To(ConsistOf(p.busy, p.database))
		Expect(history.Launched()).To(HaveLen(6))
	}, inBothKinds)

	DescribeTable("starts with a terminationGracePeriod only for real drift, whatever the keys say", func(kind poolKind) {
		p := newGuardedPool(kind, TemplateGrace(40*time.Second), busyFor(time.Hour))
		kubectl("annotate pdb db %s=true", apis.OpensOnDrainAnnotationKey)
		rollout := watchRollout(p.nodes())
		expectKept := func(cause string) {
			GinkgoHelper()
			expectBlocked(p.busy, apis.ReasonPodDisruptionBudget, cause, apis.DrainPastBusyPDBsAnnotationKey+" does not apply")
			expectBlocked(p.database, apis.ReasonPodDisruptionBudget, cause, apis.OpensOnDrainAnnotationKey+" does not apply")
			expectBlocked(p.shut, apis.ReasonPodDisruptionBudget, cause)
			expectBlocked(p.protected, apis.ReasonDoNotDisruptPod, cause)
			Consistently(rollout.Begun, loopTime).Should(BeEmpty())
		}

		edit("pool", createdBefore(time.Now()), Budget("100%"))
		expectKept("past replace-after")
		kubectl("annotate nodeclaims --all %s=true", apis.ReplaceAnnotationKey)
		expectKept("replacement requested")

		edit("pool", NewTemplate)
		Eventually(history.Removed).Should(ContainElements(claimsOf(p.nodes()...)))
		expectGone(p.nodes()...)
		expectRunning("db", 1)
	}, inBothKinds)
})
