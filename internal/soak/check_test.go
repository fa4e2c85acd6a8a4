package soak_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	. "github.com/karpenter-scaledown/scaledown/internal/fixture"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/soak"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

const (
	parallelism = 3

	empty     = v1.DisruptionReasonEmpty
	underused = v1.DisruptionReasonUnderutilized
	drifted   = v1.DisruptionReasonDrifted
)

var (
	plain      = Budget("10")
	atomic     = Key(apis.AtomicScaleDownAnnotationKey, "true")
	threeNodes = Key(apis.MinNodesAnnotationKey, "3")
)

func check(option PoolOption, tell func(*story)) soak.Report {
	s := newStory(option)
	tell(s)
	return soak.Check(s.history, parallelism)
}

var _ = DescribeTable("The checker catches",
	func(fault soak.Fault, option PoolOption, tell func(*story)) {
		Expect(check(option, tell).Violations).To(ConsistOf(HaveField("Fault", fault)))
	},
	Entry("an evicted job", soak.JobEvicted, plain, func(s *story) { s.job(); s.job(evicted) }),
	Entry("an evicted duplicate", soak.JobEvicted, plain, func(s *story) { s.job(); s.twin(); s.job(evicted) }),
	Entry("a job deleted at once", soak.JobEvicted, plain, func(s *story) { s.write(s.job(), true) }),
	Entry("a node taken from under a job", soak.JobEvicted, plain, func(s *story) { s.job(); s.remove("a") }),
	Entry("an evicted job that bound after the delete", soak.JobEvicted, plain, func(s *story) { s.delete("a"); s.job(); s.job(evicted) }),
	Entry("a rack that goes one by one", soak.GroupSplit, PoolOption(ByRack), func(s *story) { s.change("ab", Rack("x")); s.remove("ab") }),
	Entry("a record that lacks a member", soak.GroupSplit, PoolOption(ByRack), func(s *story) { s.change("abc", Rack("x")); s.commit("ab") }),
	Entry("an atomic pool that keeps a node", soak.GroupSplit, atomic, func(s *story) { s.commit("abc") }),
	Entry("too many deletes", soak.CapPassed, Replicas(0), func(s *story) { s.delete("abcd") }),
	Entry("too many decisions of different kinds", soak.CapPassed, Replicas(0), func(s *story) { s.choose("a", drifted); s.commit("bc"); s.delete("d") }),
	Entry("a removal beside a node that has stopped waiting", soak.CapPassed, Replicas(0), func(s *story) {
		s.job()
		s.delete("a")
		s.job(Finished)
		s.now = s.now.Add(time.Minute)
		s.delete("bcd")
	}),
	Entry("disruptions beyond a budget", soak.BudgetPassed, Budget("1"), func(s *story) { s.choose("a", empty); s.choose("b", drifted) }),
	Entry("a dynamic pool's deletes beyond a budget", soak.BudgetPassed, Budget("1"), func(s *story) { s.delete("ab") }),
	Entry("static drift beyond a budget", soak.BudgetPassed, func(p *v1.NodePool) { Budget("1")(p); Replicas(4)(p) }, func(s *story) { s.choose("ab", drifted) }),
	Entry("emptiness below min-nodes", soak.FloorPassed, threeNodes, func(s *story) { s.choose("ab", empty) }),
	Entry("consolidation below min-resources", soak.FloorPassed, Key(apis.MinResourcesAnnotationKey, "cpu=9"), func(s *story) { s.choose("ab", underused) }),
	Entry("a floor that only a starting node would keep", soak.FloorPassed, threeNodes, func(s *story) {
		s.change("d", Labeled(v1.NodeInitializedLabelKey, ""))
		s.choose("a", underused)
	}),
)

var _ = DescribeTable("The checker finds left over",
	func(fault soak.Fault, option PoolOption, tell func(*story)) {
		Expect(check(option, tell).Leftovers).To(ContainElement(HaveField("Fault", fault)))
	},
	Entry("a static pool that is too large", soak.WrongSize, Replicas(3), func(*story) {}),
	Entry("a static pool that is too small", soak.WrongSize, Replicas(4), func(s *story) { s.remove("a") }),
	Entry("a steered node", soak.TaintLeft, plain, func(s *story) { s.change("a", Tainted(inventory.Steered, 0)) }),
	Entry("a closed node", soak.TaintLeft, plain, func(s *story) { s.change("a", Tainted(inventory.Closed, 0)) }),
	Entry("core's taint", soak.TaintLeft, plain, func(s *story) {
		s.change("a", func(m *Machine) { m.Node.Spec.Taints = []corev1.Taint{v1.DisruptedNoScheduleTaint} })
	}),
	Entry("half of a group", soak.GroupSplit, PoolOption(ByRack), func(s *story) {
		s.change("ab", Rack("x"))
		s.commit("ab")
		s.remove("a")
		s.commit("")
	}),
	Entry("a drain", soak.Unfinished, plain, func(s *story) { s.delete("a") }),
	Entry("a job", soak.Unfinished, plain, func(s *story) { s.job() }),
)

var _ = DescribeTable("The checker allows",
	func(option PoolOption, tell func(*story)) { Expect(check(option, tell).Violations).To(BeEmpty()) },
	Entry("a finished job's pod to be deleted", plain, func(s *story) { s.job(); s.job(Finished); s.write(s.job(Finished, deleted), true) }),
	Entry("a Job to delete its duplicate pod", plain, func(s *story) { s.job(); s.twin(); s.job(deleted) }),
	Entry("a pod bound to a node that has gone to be cleared away", plain, func(s *story) { s.remove("a"); s.write(s.job(), true) }),
	Entry("a waiting node above the cap, and its job to end", Replicas(0), func(s *story) { s.job(); s.delete("abcd"); s.job(Finished) }),
	Entry("the room of an abandoned decision to be used", plain, func(s *story) { s.choose("a", drifted); s.unchoose("a"); s.choose("bcd", empty) }),
	Entry("static scale-down beyond a budget", func(p *v1.NodePool) { Budget("1")(p); Replicas(1)(p) }, func(s *story) { s.delete("abc") }),
	Entry("the budget of a terminating instance to be used", Budget("1"), func(s *story) {
		s.choose("a", empty)
		s.change("a", Deleting, Condition(v1.ConditionTypeInstanceTerminating))
		s.choose("b", empty)
	}),
	Entry("nodes that state no capacity to keep a floor", Key(apis.MinResourcesAnnotationKey, "cpu=12"), func(s *story) {
		s.change("abcd", func(m *Machine) { m.Node.Status.Capacity = nil })
		s.choose("a", empty)
	}),
	Entry("drift below a floor", threeNodes, func(s *story) { s.choose("ab", drifted); s.unchoose("b"); s.remove("ab") }),
	Entry("a replacement to go by itself while the old group stays", atomic, func(s *story) {
		s.launch("e", OnClaim(apis.SuccessorOfAnnotationKey, "a"))
		s.remove("e")
	}),
	Entry("a rack to go without its replacements", PoolOption(ByRack), func(s *story) {
		s.change("ab", Rack("x"))
		s.launch("e", Rack("x"), OnClaim(apis.SuccessorOfAnnotationKey, "a"))
		s.commit("ab")
		s.remove("ab")
	}),
)

var _ = It("The checker says what a clean history has exercised", func() {
	report := check(func(p *v1.NodePool) { ByRack(p); Budget("3")(p); Key(apis.MinNodesAnnotationKey, "1")(p) }, func(s *story) {
		s.change("bc", Rack("x"))
		s.job()
		s.change("a", Tainted(inventory.Steered, 0))
		s.job(Finished)
		s.choose("a", underused)
		s.choose("bc", empty)
		s.commit("bc")
		s.remove("abc")
		s.commit("")
	})
	Expect(report.Violations).To(BeEmpty())
	Expect(report.Leftovers).To(BeEmpty())
	Expect(report.Feats).To(Equal(map[soak.Feat]int{
		soak.Consolidation: 1, soak.Emptiness: 2, soak.GroupRemoved: 1, soak.JobSucceeded: 1, soak.JobAwaited: 1,
		soak.CapReached: 1, soak.BudgetReached: 1, soak.FloorReached: 1,
	}))
})
