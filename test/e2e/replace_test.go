package e2e

import (
	"encoding/json"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = It("A key that a NodeClaim gets before its node joins is not copied to the Node", longVariant, func() {
	startKarpenter()
	nodes := staticPool(1, func(pool *v1.NodePool) {
		pool.Spec.Template.Annotations = map[string]string{apis.DeprovisioningPriorityAnnotationKey: "5", "example.com/other": "kept"}
	})
	Expect(kubectl("get node %s -o jsonpath={.metadata.annotations}", nodes[0].node)).To(And(
		ContainSubstring("example.com/other"), Not(ContainSubstring(apis.DeprovisioningPriorityAnnotationKey))))
})

var _ = Describe("kubectl scaledown replace", func() {
	It("replaces a static and a dynamic node, and keeps one whose request was taken back as it advises", func() {
		startKarpenter()
		static := staticPool(2, Budget("0"))
		dynamic := dynamicPool("web", 1, ConsolidateAfter("Never"))
		create(deployment("web", 1, inPool("web")))
		Eventually(podsOf("web")).Should(ConsistOf(beRunning))

		var held struct {
			Nodes    []struct{ Reason string }
			TakeBack []string
		}
		Expect(json.Unmarshal([]byte(kubectl("scaledown replace %s --yes -o json", static[0].node)), &held)).To(Succeed())
		Expect(held.Nodes).To(ConsistOf(HaveField("Reason", "BudgetExhausted")))
		Expect(held.TakeBack).To(HaveLen(1))
		kubectl("%s", strings.TrimPrefix(held.TakeBack[0], "kubectl "))

		edit("pool", Budget("100%"))
		edit("web", Budget("100%"))
		Expect(kubectl("scaledown replace %s %s --yes --wait --timeout=3m", static[1].node, dynamic[0].claim)).To(ContainSubstring("Requested the replacement of 2 nodes."))
		Expect(settled("pool", 2)).To(And(ContainElement(static[0]), Not(ContainElement(static[1]))))
		Expect(settled("web", 1)).NotTo(ContainElement(dynamic[0]))
		Eventually(podsOf("web")).Should(ConsistOf(beRunning))
		Expect(history.Removed()).To(ConsistOf(claimsOf(static[1], dynamic[0])))
		Expect(history.Launched()).To(HaveLen(5))

		By("leaving the replacements out of a selection")
		Expect(kubectl("scaledown replace --nodepool=web --yes")).To(ContainSubstring("Nothing was changed."))
		Expect(kubectl("scaledown replace --nodepool=pool --dry-run")).To(ContainSubstring("the replacement of 1 node "))
	})
})
