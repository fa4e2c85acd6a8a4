package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/sim/web"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// reasonsByClaim has "" for a NodeClaim without the condition.
func reasonsByClaim() map[string]string {
	return lo.SliceToMap(claims(), func(claim v1.NodeClaim) (string, string) {
		return claim.Name, lo.FromPtr(inventory.Condition(&claim, apis.ConditionTypeDisruptionBlocked)).Reason
	})
}

func scrape() string {
	GinkgoHelper()
	var page strings.Builder
	Expect(web.Get(ctx, local.MetricsURL(), nil, &page)).To(Succeed())
	return page.String()
}

var _ = Describe("The DisruptionBlocked condition", func() {
	BeforeEach(func() { startKarpenter() })

	It("shows the simulation's verdicts and a stuck drain", func() {
		full, pinned := dynamicPool("full", 1)[0], dynamicPool("pinned", 1)[0]
		draining := dynamicPool("draining", 1)[0]
		balanced := dynamicPool("balanced", 4, Policy(v1.ConsolidationPolicyBalanced))
		place(full, CPU("3"), inPool("full"))
		place(pinned, func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: pinned.claim} })
		place(balanced[0], inPool("balanced"), Annotated(corev1.PodDeletionCost, "2000000000"))
		for _, m := range balanced[1:] {
			kubectl("annotate node %s karpenter.sh/do-not-disrupt=true", m.node)
		}
		create(PDB("api", "api"))
		stuck := place(draining, App("api"), SkipReschedule)
		for _, pool := range []string{"full", "pinned", "balanced"} {
			edit(pool, Budget("100%"))
		}
		kubectl("delete nodeclaim --wait=false %s", draining.claim)

		Eventually(reasonsByClaim).Should(And(
			HaveKeyWithValue(full.claim, "NoCheaperReplacement"),
			HaveKeyWithValue(pinned.claim, "NoPlaceToMovePods"),
			HaveKeyWithValue(balanced[0].claim, "SavingsBelowThreshold"),
			HaveKeyWithValue(draining.claim, "PodDisruptionBudget"),
		))
		Eventually(kubectl).WithArguments("describe node %s", draining.node).
			Should(ContainSubstring("PodDisruptionBudget default/api allows no disruption of default/%s.", stuck.Name))
		Eventually(events(apis.EventBlocksDisruption)).Should(ConsistOf(HavePrefix("PodDisruptionBudget/api: ")))
		Eventually(scrape).Should(ContainSubstring(`karpenter_scaledown_blocked_nodes{nodepool="balanced",reason="ScaleDownDisabledAnnotation"} 3`))

		kubectl("delete pdb api")
		expectGone(draining)
	})

	DescribeTable("is true to what Karpenter does with a random cluster", SpecPriority(1),
		func(stream int) {
			random := rand.New(rand.NewPCG(uint64(GinkgoRandomSeed()), uint64(stream)))
			create(PDB("held", "held"))
			pools := map[string][]PoolOption{
				"packed":   {ByRack},
				"empty":    {Policy(v1.ConsolidationPolicyWhenEmpty), Key(apis.MinNodesAnnotationKey, fmt.Sprint(random.IntN(4)))},
				"balanced": {Policy(v1.ConsolidationPolicyBalanced), ConsolidateAfter("10s")},
				"closed":   nil,
			}
			loads := []struct {
				pod    PodOption
				reason string
			}{
				{}, {}, {pod: CPU("1")}, {pod: CPU("3")}, {pod: SkipReschedule},
				{Protected, "DoNotDisruptPod"}, {OnCompletion, "AwaitingCompletion"}, {App("held"), "PodDisruptionBudget"},
			}
			var held []string
			// protections has the reason of each NodeClaim that an annotation or the PDB protects.
			protections := map[string]string{}
			for _, name := range []string{"packed", "empty", "balanced", "closed"} {
				nodes := dynamicPool(name, lo.Ternary(name == "closed", 1, 5), pools[name]...)
				blocked := map[machine]bool{}
				for _, m := range nodes {
					load := loads[random.IntN(len(loads))]
					if load.pod != nil {
						place(m, load.pod)
					}
					if load.reason != "" {
						protections[m.claim] = load.reason
					}
					if random.IntN(8) == 0 {
						protections[m.claim] = "ScaleDownDisabledAnnotation"
						kubectl("annotate node %s karpenter.sh/do-not-disrupt=true", m.node)
					}
					blocked[m] = protections[m.claim] != "" || name == "closed"
				}
				if name == "packed" {
					intoRack(nodes[:2]...)
					prioritize(random.IntN(3), nodes[2])
					blocked[nodes[0]] = blocked[nodes[0]] || blocked[nodes[1]]
					blocked[nodes[1]] = blocked[nodes[0]]
				}
				held = append(held, claimsOf(lo.Filter(nodes, func(m machine, _ int) bool { return blocked[m] })...)...)
			}
			for _, name := range []string{"packed", "empty", "balanced"} {
				edit(name, Budget("100%"))
			}
			passing := []string{"", "Eligible", "NotEvaluated", "Disrupting", "Nominated", "NotUnneededLongEnough", "NotInitialized"}
			var settledAt map[string]string
			Eventually(func(g Gomega) {
				before := settledAt
				settledAt = reasonsByClaim()
				g.Expect(settledAt).To(Equal(before))
				g.Expect(lo.Values(settledAt)).NotTo(ContainElement(BeElementOf(passing)))
				g.Expect(lo.Count(lo.Values(settledAt), "BudgetExhausted")).To(BeNumerically("<=", 1))
			}, 6*time.Minute, time.Second).MustPassRepeatedly(30).Should(Succeed())
			Expect(lo.Intersect(history.Removed(), held)).To(BeEmpty())
			Expect(lo.Keys(settledAt)).To(ContainElements(held))
			Expect(lo.PickByValues(settledAt, []string{
				"ScaleDownDisabledAnnotation", "DoNotDisruptPod", "AwaitingCompletion", "PodDisruptionBudget",
			})).To(Equal(protections))
		},
		Entry("one", 1),
		Entry("another", longVariant, 2),
	)

	It("costs an idle cluster of 100 nodes no write in three minutes", longVariant, SpecPriority(3), func() {
		nodes := staticPool(100)
		for _, m := range nodes[:20] {
			place(m, Protected)
		}
		versions := func() string {
			return kubectl("get nodepools,nodeclaims,nodes -o jsonpath={.items[*].metadata.resourceVersion}")
		}
		Eventually(func() map[string]int { return lo.CountValues(lo.Values(reasonsByClaim())) }).
			Should(Equal(map[string]int{"DoNotDisruptPod": 20, "NodeGroupMinSizeReached": 80}))
		Eventually(events(apis.EventBlocksDisruption)).Should(HaveLen(20))
		var quiet string
		Eventually(func() bool {
			before := quiet
			quiet = versions()
			return quiet == before
		}).WithPolling(20 * time.Second).Should(BeTrue())
		Consistently(versions, 3*time.Minute, 30*time.Second).Should(Equal(quiet))
		Expect(kubectl("get events --field-selector reason=BlocksDisruption -o jsonpath={.items[*].count}")).To(MatchRegexp(`^(1 ){19}1$`))
	})
})
