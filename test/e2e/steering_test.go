package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("Steering", func() {
	BeforeEach(func() { startKarpenter() })

	It("shrinks a pool after a burst while jobs keep coming, loses none, and then rests", func() {
		create(Pool("pool", Require(corev1.LabelInstanceTypeStable, Large), Policy(v1.ConsolidationPolicyWhenEmpty)))
		stream := func(parallelism, completions int32, runTime time.Duration) job {
			j := newJob(OnCompletion, CPU("1"), lasting(runTime))
			j.Spec.Parallelism, j.Spec.Completions = &parallelism, &completions
			create(j.Job)
			return j
		}
		// Seven jobs fill a node: five nodes in the burst, and two after it.
		jobs := []job{stream(26, 26, 15*time.Second), stream(5, 1000, 11*time.Second), stream(4, 1000, 17*time.Second)}
		Eventually(history.Launched).Should(HaveLen(5))
		settled("pool", 2)
		Eventually(nodesThatAre).WithArguments(inventory.Steered).Should(BeEmpty())

		changes := len(events(apis.EventAwaitingCompletion)())
		Consistently(func(g Gomega) {
			g.Expect(events(apis.EventAwaitingCompletion)()).To(HaveLen(changes))
			// Steering a node for the second time adds no event: it only raises the count of the first.
			g.Expect(nodesThatAre(inventory.Steered)).To(BeEmpty())
		}, 25*time.Second).Should(Succeed())
		Expect(history.Launched()).To(HaveLen(5))
		for _, j := range jobs {
			Expect(j.status()).To(And(HaveField("Failed", BeZero()), HaveField("Succeeded", BeNumerically(">", 0))))
		}
	})

	It("launches nothing for a pod that only the steered node has room for", func() {
		nodes := dynamicPool("pool", 2)
		startJob(on(nodes[0]), OnCompletion, CPU("500m"))
		startJob(on(nodes[1]), OnCompletion, CPU("2"))
		Eventually(admissionOf(nodes[0])).Should(Equal(inventory.Steered))
		Expect(admissionOf(nodes[1])()).To(Equal(inventory.Open))

		// Core finds a home for the pods of a draining node before the scheduler sees them.
		draining := dynamicPool("draining", 1)[0]
		place(draining, CPU("3"), App("held"))
		create(PDB("held", "held"))
		kubectl("delete nodeclaim --wait=false %s", draining.claim)
		Eventually(events("Nominated")).Should(ContainElement(ContainSubstring(nodes[0].claim)))
		Expect(history.Launched()).To(HaveLen(3))
	})
})
