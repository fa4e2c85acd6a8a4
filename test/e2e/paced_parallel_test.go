package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("--parallel-drift", longRollout, func() {
	const flag, podsPerNode = "--parallel-drift", 7
	BeforeEach(func() { startKarpenter(flag) })

	// With many small pods, core's simulation puts some of each node's on the replacement of another.
	fill := func(nodes []machine) (replicas int) {
		GinkgoHelper()
		runApp("web", podsPerNode*len(nodes), CPU("500m"))
		return podsPerNode * len(nodes)
	}

	DescribeTable("fills the budget while replacements boot, moves each pod once, and waits for a job", func(kind poolKind) {
		nodes := poolOf(kind, 6)
		replicas := fill(nodes)
		j := startJob(on(nodes[0]), OnCompletion)
		bootIn(25 * time.Second)
		rollout, web := watchRollout(nodes), watchApp("web", replicas)

		edit("pool", NewTemplate, Budget("4"))
		// The node that closes for its job may take the fourth place.
		Eventually(func() int { return len(rollout.Begun()) }).Should(BeNumerically(">=", 3))
		Expect(history.Removed()).To(BeEmpty())
		expectGone(nodes[1:]...)
		j.succeed()
		expectGone(nodes[0])
		expectRunning("web", replicas)
		Expect(rollout.Peak()).To(BeNumerically("<=", 4))
		Expect(web.Pods()).To(Equal(2 * replicas))
		Expect(history.Launched()).To(HaveLen(2 * len(nodes)))
	}, inBothKinds)

	DescribeTable("drains no node before there is room for its pods, through a failed launch and kill -9", func(kind poolKind) {
		const startup = "example.com/starting"
		nodes := poolOf(kind, 4)
		replicas := fill(nodes)
		rollout, web := watchRollout(nodes), watchApp("web", replicas)
		starting := func() []string {
			return lo.FilterMap(claims(), func(claim v1.NodeClaim, _ int) (string, bool) {
				return claim.Status.NodeName, claim.Status.NodeName != "" && claim.DeletionTimestamp.IsZero() && !inventory.IsTrue(&claim, v1.ConditionTypeInitialized)
			})
		}

		// A start-up taint stands for the boot. It lasts as long as the spec likes, and outlasts the controller.
		edit("pool", Budget("3"), func(pool *v1.NodePool) {
			pool.Spec.Template.Spec.StartupTaints = []corev1.Taint{{Key: startup, Effect: corev1.TaintEffectNoSchedule}}
		})
		Eventually(starting).Should(HaveLen(3))
		loseLaunch(len(nodes))
		Consistently(web.Pods, loopTime).Should(Equal(replicas))
		crash(flag)
		Consistently(web.Pods, loopTime).Should(Equal(replicas))

		Eventually(func() []v1.NodeClaim {
			for _, node := range starting() {
				// The taint may be gone already, or the Node.
				_, _ = local.Kubectl(ctx, nil, "taint", "node", node, startup+"-")
			}
			return claims()
		}, "4m").ShouldNot(ContainElement(HaveField("Name", BeElementOf(claimsOf(nodes...)))))
		expectRunning("web", replicas)
		Expect(rollout.Peak()).To(Equal(3))
		Expect(len(claims())).To(BeNumerically("<=", len(nodes)+2))
	}, inBothKinds)
})
