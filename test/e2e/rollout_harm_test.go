package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func driftBudget(nodes string) PoolOption {
	return func(pool *v1.NodePool) {
		pool.Spec.Disruption.Budgets = []v1.Budget{{Nodes: "100%"}, {Nodes: nodes, Reasons: []v1.DisruptionReason{v1.DisruptionReasonDrifted}}}
	}
}

var _ = Describe("A rollout does no harm on the side:", func() {
	It("it leaves a floor of idle nodes whole at every moment", func() {
		startKarpenter()
		old := dynamicPool("pool", 3, Key(apis.MinNodesAnnotationKey, "3"))
		bootIn(3 * time.Second)
		edit("pool", Budget("100%"), NewTemplate)
		Eventually(func() []string {
			serving := lo.Filter(claims(), func(claim v1.NodeClaim, _ int) bool {
				return claim.DeletionTimestamp == nil && inventory.IsTrue(&claim, v1.ConditionTypeInitialized)
			})
			Expect(len(serving)).To(BeNumerically(">=", 3))
			return history.Removed()
		}).WithPolling(100 * time.Millisecond).Should(ConsistOf(claimsOf(old...)))
		settled("pool", 3)
		Expect(history.Launched()).To(HaveLen(6))
	})

	It("one that waits for its budget does not stop consolidation", longVariant, func() {
		startKarpenter("--steer-from-drifted-nodes")
		nodes := dynamicPool("pool", 3)
		for _, m := range nodes {
			place(m)
		}
		edit("pool", NewTemplate)
		Eventually(conditionOf(nodes[2], v1.ConditionTypeDrifted)).ShouldNot(BeEmpty())
		edit("pool", driftBudget("0"))
		Eventually(claims, "90s").Should(HaveLen(1))
		Expect(history.Launched()).To(HaveLen(3))
	})

	It("one that waits for its NodeClass names that, and not another pool's limits", func() {
		startKarpenter()
		node := dynamicPool("pool", 1, ConsolidateAfter("Never"))[0]
		place(node)
		create(Pool("full", NodeLimit(0)))
		edit("pool", Budget("100%"), func(pool *v1.NodePool) { pool.Spec.Template.Spec.NodeClassRef.Name = "next" })
		Eventually(why(node), "110s").Should(And(ContainSubstring("KWOKNodeClass next is not Ready"), Not(ContainSubstring("limits"))))
		edit("pool", func(pool *v1.NodePool) { pool.Spec.Template.Spec.NodeClassRef.Name = "default" }, NewTemplate)
		expectGone(node)
	})

	It("a tenant's opens-on-drain starts no drain until the pool agrees", longVariant, func() {
		startKarpenter()
		nodes := dynamicPool("pool", 2, ConsolidateAfter("Never"))
		place(nodes[0], App("db"))
		create(OpeningOnDrain(SinglePDB("db", MinAvailable("1")), "true"))
		edit("pool", Budget("100%"), NewTemplate)
		expectGone(nodes[1])
		Consistently(history.Removed, loopTime).Should(ConsistOf(nodes[1].claim))
		Expect(why(nodes[0])()).To(ContainSubstring("counts only in a NodePool with karpenter.sh/drain-past-busy-pdbs"))
		edit("pool", Key(apis.DrainPastBusyPDBsAnnotationKey, "5m"))
		Eventually(history.Removed).Should(ContainElement(nodes[0].claim))
	})

	It("a replace-after in days is read", longVariant, func() {
		startKarpenter()
		node := staticPool(1, Key(apis.ReplaceAfterAnnotationKey, "30d"))[0]
		Expect(why(node)()).To(ContainSubstring("Due by age:"))
	})

	It("consolidation takes no second zone during a turn", longVariant, func() {
		startKarpenter()
		nodes := poolIn(dynamicKind, []string{ZoneA, ZoneB, ZoneB}, byZone)
		j := startJob(on(nodes[0]), OnCompletion)
		place(nodes[1])
		place(nodes[2])
		kubectl("annotate nodeclaim %s karpenter.sh/replace=true", nodes[0].claim)
		edit("pool", Budget("100%"))
		expectClosed(nodes[0])
		edit("pool", ConsolidateAfter("0s"))
		Consistently(history.Removed, 3*loopTime).Should(BeEmpty())
		Expect(why(nodes[1])()).To(ContainSubstring("consolidation evicts no pod elsewhere"))
		j.succeed()
		Eventually(history.Removed).Should(ContainElement(BeElementOf(claimsOf(nodes[1:]...))))
	})
})
