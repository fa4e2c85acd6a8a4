package e2e

import (
	"encoding/json"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("kubectl scaledown", func() {
	explained := func() {
		GinkgoHelper()
		Eventually(func() string { return kubectl("scaledown why -o json") }).Should(ContainSubstring(`"stock": false`))
	}

	It("plans exactly what the scale then removes, groups included", longVariant, func() {
		startKarpenter()
		m := staticPool(6, ByRack)
		intoRack(m[0], m[1], m[2])
		// Node by node, the rack's busiest member would be the last to go.
		for _, host := range []machine{m[2], m[2], m[3], m[4], m[5]} {
			place(host)
		}
		kubectl("annotate nodeclaim %s %s=10", m[4].claim, apis.DeprovisioningPriorityAnnotationKey)
		explained()
		type entry struct{ NodeClaim string }
		var plan struct{ Remove []entry }
		Expect(json.Unmarshal([]byte(kubectl("scaledown plan pool --replicas=2 -o json")), &plan)).To(Succeed())
		planned := lo.Map(plan.Remove, func(e entry, _ int) string { return e.NodeClaim })
		Expect(planned).To(ConsistOf(claimsOf(m[0], m[1], m[2], m[4])))

		kubectl("scale nodepool pool --replicas=2")
		settled("pool", 2)
		Expect(history.Removed()).To(ConsistOf(planned))
	})

	It("removes two nodes and launches nothing, also when repeated", func() {
		startKarpenter()
		m := staticPool(4)
		// The order would take the other two.
		kubectl("cordon %s %s", m[2].node, m[3].node)
		kubectl("scaledown remove %s %s --yes", m[0].node, m[1].claim)
		for range 2 {
			Expect(kubectl("scaledown remove %s %s --yes --wait --timeout=2m --ignore-not-found", m[0].node, m[1].claim)).To(ContainSubstring("Nothing was changed."))
		}
		Expect(claims()).To(HaveLen(2))
		Consistently(history.Launched).Should(HaveLen(4))
		Expect(history.Removed()).To(ConsistOf(claimsOf(m[0], m[1])))
		Expect(kubectl("get nodepool pool -o jsonpath={.spec.replicas}")).To(Equal("2"))
	})

	It("says since when the controller has been silent, and then cleans up within seconds", func() {
		startKarpenter()
		staticPool(1)
		explained()
		// Only a status that says so counts as silent.
		running := func() bool {
			status := struct{ Running bool }{Running: true}
			Expect(json.Unmarshal([]byte(kubectl("scaledown status -o json")), &status)).To(Succeed())
			return status.Running
		}
		Expect(running()).To(BeTrue())

		Expect(local.KillController()).To(Succeed())
		Eventually(running, "60s").Should(BeFalse())
		Expect(kubectl("scaledown status")).To(MatchRegexp(`(?i)(silent|not running).* since `))
		began := time.Now()
		kubectl("scaledown cleanup")
		Expect(time.Since(began)).To(BeNumerically("<", 10*time.Second))
		Expect(kubectl("get nodeclaims,nodes -o json")).NotTo(ContainSubstring(apis.ConditionTypeDisruptionBlocked))
	})

	It("cleans up only once the extension has stopped, and then leaves nothing of ours", func() {
		startKarpenter("--annotate-unremovable-nodes", "--max-scale-down-parallelism=3")
		m := staticPool(2)
		kubectl("annotate nodeclaim %s %s=10", m[1].claim, apis.DeprovisioningPriorityAnnotationKey)
		training := startJob(on(m[0]), OnCompletion)
		kubectl("scaledown remove %s --yes", m[0].node)
		Eventually(admissionOf(m[0])).Should(Equal(inventory.Closed))
		everything := func() string { return kubectl("get nodepools,nodeclaims,nodes -o json --show-managed-fields") }
		ours := []string{
			apis.ConditionTypeDisruptionBlocked, apis.AwaitingCompletionTaintKey, apis.UnremovableReasonAnnotationName,
			marks.RemoveRequestedAnnotationKey, marks.ClosedAnnotationKey,
		}
		for _, name := range ours {
			Eventually(everything).Should(ContainSubstring(name))
		}
		output, err := local.Kubectl(ctx, nil, "scaledown", "cleanup")
		Expect(err).To(MatchError(ContainSubstring("exit status 3")), output)

		Expect(local.KillController()).To(Succeed())
		Expect(kubectl("scaledown cleanup --timeout=1s")).To(ContainSubstring(training.pods()[0].Name))
		left := everything()
		for _, name := range ours {
			Expect(left).NotTo(ContainSubstring(name))
		}
		Expect(left).To(ContainSubstring(apis.DeprovisioningPriorityAnnotationKey))
	})
})
