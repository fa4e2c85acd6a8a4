package soak_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/soak"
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
	replay := soak.NewReplay(parallelism)
	for _, change := range s.history {
		replay.Apply(change)
	}
	return replay.Report()
}

// closeBeforeNewcomer leaves a and b closed, and e open.
func (s *story) closeBeforeNewcomer() {
	s.lose("cd")
	s.remove("cd")
	s.change("ab", closed)
	s.add("e")
	s.pass(time.Minute)
}

// These are the bodies of the tables.

func catches(fault soak.Fault, option PoolOption, tell func(*story)) {
	Expect(check(option, tell).Violations).To(ConsistOf(HaveField("Fault", fault)))
}

func findsLeftOver(fault soak.Fault, option PoolOption, tell func(*story)) {
	Expect(check(option, tell).Leftovers).To(ContainElement(HaveField("Fault", fault)))
}

func allows(option PoolOption, tell func(*story)) {
	Expect(check(option, tell).Violations).To(BeEmpty())
}

var _ = DescribeTable("The checker catches", catches,
	Entry("an evicted job", soak.JobEvicted, plain, func(s *story) { s.job(); s.job(evicted) }),
	Entry("an evicted duplicate", soak.JobEvicted, plain, func(s *story) { s.job(); s.twin(); s.job(evicted) }),
	Entry("a job deleted at once", soak.JobEvicted, plain, func(s *story) { s.write(s.job(), true) }),
	Entry("a node taken from under a job", soak.JobEvicted, plain, func(s *story) { s.job(); s.remove("a") }),
	Entry("an evicted job that bound after the delete", soak.JobEvicted, plain, func(s *story) { s.delete("a"); s.job(); s.job(evicted) }),
	Entry("a rack that goes one by one", soak.GroupSplit, PoolOption(ByRack), func(s *story) { s.change("ab", Rack("x")); s.remove("ab") }),
	Entry("a record that lacks a member", soak.GroupSplit, PoolOption(ByRack), func(s *story) { s.change("abc", Rack("x")); s.commit("ab") }),
	Entry("an atomic pool that keeps a node", soak.GroupSplit, atomic, func(s *story) { s.commit("abc") }),
	Entry("a group that goes without a member that joined in good time", soak.GroupSplit, atomic, func(s *story) {
		s.lose("cd")
		s.remove("cd")
		s.add("e")
		s.pass(time.Minute)
		s.commit("ab")
	}),
	Entry("a group that reopened long ago, and goes without a newcomer", soak.GroupSplit, atomic, func(s *story) {
		s.closeBeforeNewcomer()
		s.change("ab", reopened)
		s.pass(time.Minute)
		s.commit("ab")
	}),
	Entry("a node in use that goes as empty", soak.NotEmpty, plain, func(s *story) {
		s.pod("filler", "a", SkipReschedule, OfReplicaSet, ofPriority(1000))
		s.pass(time.Minute)
		s.choose("a", empty)
	}),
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
	Entry("static drift beyond a budget", soak.BudgetPassed, all(Budget("1"), Replicas(4)), func(s *story) { s.choose("ab", drifted) }),
	Entry("emptiness below min-nodes", soak.FloorPassed, threeNodes, func(s *story) { s.choose("ab", empty) }),
	Entry("consolidation below min-resources", soak.FloorPassed, Key(apis.MinResourcesAnnotationKey, "cpu=9"), func(s *story) { s.choose("ab", underused) }),
	Entry("a floor that only a starting node would keep", soak.FloorPassed, threeNodes, func(s *story) {
		s.remove("d")
		s.add("e", Labeled(v1.NodeInitializedLabelKey, ""))
		s.choose("a", underused)
	}),
)

var _ = DescribeTable("The checker finds left over", findsLeftOver,
	Entry("a static pool that is too large", soak.WrongSize, Replicas(3), func(*story) {}),
	Entry("a static pool that is too small", soak.WrongSize, Replicas(4), func(s *story) { s.remove("a") }),
	Entry("a steered node", soak.TaintLeft, plain, func(s *story) { s.change("a", steered) }),
	Entry("a closed node", soak.TaintLeft, plain, func(s *story) { s.change("a", closed) }),
	Entry("a cordon", soak.TaintLeft, plain, func(s *story) { s.change("a", Cordoned) }),
	Entry("a node of a deleted pool", soak.Unfinished, plain, func(s *story) { s.write(s.pool, true) }),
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

var _ = DescribeTable("The checker allows", allows,
	Entry("a finished job's pod to be deleted", plain, func(s *story) { s.job(); s.job(Finished); s.write(s.job(Finished, deleted), true) }),
	Entry("a Job to delete its duplicate pod", plain, func(s *story) { s.job(); s.twin(); s.job(deleted) }),
	Entry("a pod bound to a node that has gone to be cleared away", plain, func(s *story) { s.remove("a"); s.write(s.job(), true) }),
	Entry("a waiting node above the cap, and its job to end", Replicas(0), func(s *story) { s.job(); s.delete("abcd"); s.job(Finished) }),
	Entry("the room of an abandoned decision to be used", plain, func(s *story) { s.choose("a", drifted); s.unchoose("a"); s.choose("bcd", empty) }),
	Entry("static scale-down beyond a budget", all(Budget("1"), Replicas(1)), func(s *story) { s.delete("abc") }),
	Entry("the budget of a terminating instance to be used", Budget("1"), func(s *story) {
		s.choose("a", empty)
		s.change("a", Deleting, Condition(v1.ConditionTypeInstanceTerminating))
		s.choose("b", empty)
	}),
	Entry("nodes that state no capacity to keep a floor", Key(apis.MinResourcesAnnotationKey, "cpu=12"), func(s *story) {
		s.change("abcd", func(m *Machine) { m.Node.Status.Capacity = nil })
		s.choose("a", empty)
	}),
	Entry("drift below a floor", threeNodes, func(s *story) { s.choose("ab", drifted); s.unchoose("b"); s.recordAs("ab", "Drifted") }),
	Entry("a replacement to go by itself while the old group stays", atomic, func(s *story) {
		s.add("e", OnClaim(marks.SuccessorOfAnnotationKey, "a"))
		s.remove("e")
	}),
	Entry("a user to delete one member of a group", atomic, func(s *story) { s.lose("a"); s.remove("a") }),
	Entry("a closed group to go without a node that came later", atomic, func(s *story) {
		s.closeBeforeNewcomer()
		s.commit("ab")
	}),
	Entry("that decision to cross the group's reopening", atomic, func(s *story) { s.closeBeforeNewcomer(); s.change("ab", reopened); s.commit("ab") }),
	Entry("a node with only filler to go as empty", plain, func(s *story) {
		s.pod("filler", "a", SkipReschedule, OfReplicaSet, ofPriority(0))
		s.pod("agent", "a", Daemon)
		s.pass(time.Minute)
		s.choose("a", empty)
	}),
	Entry("a node to go as empty just as a pod lands", plain, func(s *story) { s.pod("web", "a"); s.choose("a", empty) }),
	Entry("a rack to go without its replacements", PoolOption(ByRack), func(s *story) {
		s.change("ab", Rack("x"))
		s.add("e", Rack("x"), OnClaim(marks.SuccessorOfAnnotationKey, "a"))
		s.commit("ab")
		s.remove("ab")
	}),
)

var _ = It("The checker says what a clean history has exercised", func() {
	report := check(all(ByRack, Budget("3"), Key(apis.MinNodesAnnotationKey, "1")), func(s *story) {
		s.change("bc", Rack("x"))
		s.job()
		s.change("a", steered)
		s.job(Finished)
		s.choose("a", underused)
		s.choose("bc", empty)
		s.commit("bc")
		s.remove("abc")
		s.commit("")
	})
	Expect(report.Violations).To(BeEmpty())
	Expect(report.Leftovers).To(BeEmpty())
	Expect(report.Seen).To(Equal(map[soak.Activity]int{
		soak.Consolidation: 1, soak.Emptiness: 2, soak.GroupRemoved: 1, soak.JobSucceeded: 1, soak.JobAwaited: 1,
		soak.CapReached: 1, soak.BudgetReached: 1, soak.FloorReached: 1,
	}))
})
