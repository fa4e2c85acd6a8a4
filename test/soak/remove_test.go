package soak_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/soak"
)

// mark makes the first writes of `kubectl scaledown remove`, and returns the replicas that it is about to set.
func (s *story) mark(names string) int {
	replicas := int(*s.pool.Spec.Replicas) - len(names)
	s.change(names, OnClaim(marks.RemoveRequestedAnnotationKey, fmt.Sprintf(`{"replicas":%d,"generation":%d}`, replicas, s.pool.Generation+1)))
	return replicas
}

// name writes all that the command does.
func (s *story) name(names string) { s.edit(Replicas(s.mark(names))) }

func (s *story) unmark(names string) {
	s.change(names, OnClaim(marks.RemoveRequestedAnnotationKey, ""))
}

var _ = Describe("After a remove, the checker", func() {
	DescribeTable("catches", catches,
		Entry("another node that goes", soak.UnnamedNodeWent, Replicas(4), func(s *story) { s.name("a"); s.delete("b") }),
		Entry("another that goes once the mark is erased", soak.UnnamedNodeWent, Replicas(4), func(s *story) { s.name("a"); s.unmark("a"); s.delete("b") }),
		Entry("another that is put on record afterwards", soak.UnnamedNodeWent, Replicas(4), func(s *story) { s.name("a"); s.commit("b"); s.delete("b") }),
		Entry("another that goes as well", soak.UnnamedNodeWent, Replicas(4), func(s *story) { s.name("a"); s.remove("a"); s.delete("b") }),
	)

	DescribeTable("finds left over", findsLeftOver,
		Entry("a named node that stays in the place of a lost one", soak.NamedNodeStays, Replicas(4), func(s *story) {
			s.name("ab")
			s.lose("c")
			s.remove("ca")
			s.unmark("b")
		}),
	)

	DescribeTable("finds nothing amiss where",
		func(tell func(*story)) {
			Expect(check(Replicas(4), tell)).To(And(HaveField("Violations", BeEmpty()), HaveField("Leftovers", BeEmpty())))
		},
		Entry("the named nodes go, and a lost one is replaced", func(s *story) { s.name("ab"); s.lose("c"); s.remove("c"); s.launch("e"); s.remove("ab") }),
		Entry("it was interrupted after its marks, and a later scale-down takes another", func(s *story) {
			s.mark("a")
			s.edit(Budget("9"))
			s.edit(Replicas(3))
			s.remove("b")
		}),
		Entry("a lower replicas takes another", func(s *story) { s.name("a"); s.edit(Replicas(2)); s.remove("ba") }),
		Entry("it is taken back, and a later scale-down takes another", func(s *story) {
			s.name("a")
			s.edit(Replicas(4))
			s.edit(Replicas(3))
			s.remove("b")
		}),
		Entry("an earlier scale-down has waited for a surge", func(s *story) { s.commit("b"); s.name("a"); s.remove("ba"); s.commit(""); s.launch("e") }),
		Entry("drift replaces another", func(s *story) { s.name("a"); s.remove("a"); s.choose("b", drifted); s.launch("e"); s.remove("b") }),
	)
})
