package soak_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/soak"
)

// frozen has a budget of 0 from one minute after the story's machines have started, for a minute.
func frozen(pool *v1.NodePool) {
	pool.Spec.Disruption.Budgets = []v1.Budget{{Nodes: "2"}, {Nodes: "0", Schedule: new("2 12 * * *"), Duration: &metav1.Duration{Duration: time.Minute}}}
}

var _ = Describe("Where others act too, the checker", func() {
	DescribeTable("catches", catches,
		Entry("a removal beside a user's long drains", soak.CapPassed, plain, func(s *story) {
			s.lose("abc")
			s.delete("abc")
			s.pass(time.Minute)
			s.choose("d", empty)
		}),
		Entry("a removal beside a drained node whose volumes are attached", soak.CapPassed, Replicas(0), func(s *story) {
			s.change("a", Deleting, Condition(v1.ConditionTypeDrained))
			s.delete("bcd")
		}),
		Entry("a disruption under a scheduled budget of 0", soak.BudgetPassed, PoolOption(frozen), func(s *story) {
			s.pass(100 * time.Second)
			s.choose("a", drifted)
		}),
		Entry("a disruption while a NotReady node uses the budget", soak.BudgetPassed, Budget("1"), func(s *story) {
			s.change("a", NotReady)
			s.pass(time.Minute)
			s.choose("b", empty)
		}),
		Entry("a floor that only a NotReady node would keep", soak.FloorPassed, threeNodes, func(s *story) {
			s.change("d", NotReady)
			s.pass(time.Minute)
			s.choose("a", empty)
		}),
		Entry("a floor that only a node lost long ago would keep", soak.FloorPassed, threeNodes, func(s *story) {
			s.lose("d")
			s.remove("d")
			s.pass(time.Minute)
			s.choose("a", empty)
		}),
	)

	DescribeTable("allows", allows,
		Entry("a user to delete beyond every limit", all(Budget("1"), threeNodes), func(s *story) { s.lose("abcd"); s.delete("abcd") }),
		Entry("a deleted pool to go beyond every limit", all(Budget("1"), threeNodes, atomic), func(s *story) { s.write(s.pool, true); s.delete("abcd") }),
		Entry("a decision that crosses a user's deletes", all(Budget("1"), threeNodes), func(s *story) {
			s.lose("abc")
			s.remove("a")
			s.delete("bc")
			s.choose("d", empty)
		}),
		Entry("the room of a drained node to be used", Replicas(0), func(s *story) {
			s.change("a", Deleting, Condition(v1.ConditionTypeDrained), Condition(v1.ConditionTypeVolumesDetached))
			s.delete("bcd")
		}),
		Entry("the room of a NodeClaim without a Node to be used", Replicas(0), func(s *story) {
			s.delete("a")
			s.write(s.machines["a"].Node, true)
			s.delete("bcd")
		}),
		Entry("a decision that crosses the start of a schedule", PoolOption(frozen), func(s *story) { s.pass(70 * time.Second); s.choose("a", drifted) }),
		Entry("a disruption once the schedule has ended", PoolOption(frozen), func(s *story) { s.pass(121 * time.Second); s.choose("a", drifted) }),
		Entry("a decision that crosses a lower budget", plain, func(s *story) { s.edit(Budget("0")); s.choose("a", drifted) }),
		Entry("a decision that crosses a node's failure", all(Budget("1"), threeNodes), func(s *story) { s.change("a", NotReady); s.choose("b", empty) }),
		Entry("a NotReady node to be charged once", Budget("2"), func(s *story) {
			s.change("a", NotReady)
			s.pass(time.Minute)
			s.choose("ab", empty)
		}),
		Entry("a NotReady node to go from a pool that is below its floor", threeNodes, func(s *story) {
			s.change("ab", NotReady)
			s.pass(time.Minute)
			s.choose("a", empty)
		}),
	)
})
