package e2e

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func prioritize(priority int, machines ...machine) {
	GinkgoHelper()
	for _, m := range machines {
		kubectl("annotate --overwrite nodeclaim %s karpenter.sh/deprovisioning-priority=%d", m.claim, priority)
	}
}

// anchorWithRoom adds a node that stays, for other nodes' pods to move to.
func anchorWithRoom() {
	GinkgoHelper()
	dynamicPool("anchor", 1, ConsolidateAfter("Never"))
}

var _ = DescribeTable("The highest priority goes first and a negative one last, under",
	// Each step of the order is as wide as the budget. One command of multi-node consolidation needs two nodes.
	func(width int, busy bool, options []PoolOption, trigger ...PoolOption) {
		startKarpenter()
		anchorWithRoom()
		var nodes []machine
		if options == nil {
			nodes = staticPool(3 * width)
		} else {
			nodes = dynamicPool("pool", 3*width, options...)
		}
		steps := lo.Chunk(nodes, width)
		slices.Reverse(steps)
		prioritize(100, steps[0]...)
		prioritize(-1, steps[2]...)
		if busy {
			// Stock would take the first step last: it has the most pods.
			for _, m := range slices.Concat(nodes, steps[0], steps[0], steps[1]) {
				place(m)
			}
		}
		edit("pool", append(trigger, Budget(lo.Ternary(width == 1, "1", "2")))...)
		Eventually(history.Removed, "4m").Should(ContainElements(claimsOf(nodes...)))
		for i, removed := range lo.Chunk(history.Removed(), width) {
			Expect(removed).To(ConsistOf(claimsOf(steps[i]...)), "step %d", i)
		}
		Expect(history.Peak()).To(Equal(width))
	},
	Entry("emptiness", longVariant, 1, false, []PoolOption{Policy(v1.ConsolidationPolicyWhenEmpty)}),
	Entry("drift", 1, true, []PoolOption{ConsolidateAfter("Never")}, NewTemplate),
	Entry("static drift", 1, false, nil, NewTemplate),
	Entry("single-node consolidation", 1, true, []PoolOption{}),
	Entry("multi-node consolidation", longVariant, 2, true, []PoolOption{}),
)
