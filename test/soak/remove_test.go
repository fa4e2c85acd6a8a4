package soak_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/soak"
)

// name writes what `kubectl scaledown remove` does.
func (s *story) name(names string) {
	s.edit(Replicas(int(*s.pool.Spec.Replicas)-len(names)), listing(marks.RemoveNextAnnotationKey, names))
}

func (s *story) reapply() { s.edit(listing(marks.RemoveNextAnnotationKey, "")) }

var _ = Describe("After a remove, the checker", func() {
	DescribeTable("catches", catches,
		Entry("another node that goes", soak.UnnamedNodeWent, Replicas(4), func(s *story) { s.name("a"); s.delete("b") }),
		Entry("another that goes once the annotation is wiped", soak.UnnamedNodeWent, Replicas(4), func(s *story) { s.name("a"); s.reapply(); s.delete("b") }),
		Entry("another that is put on record afterwards", soak.UnnamedNodeWent, Replicas(4), func(s *story) { s.name("a"); s.commit("b"); s.delete("b") }),
		Entry("another that goes as well", soak.UnnamedNodeWent, Replicas(4), func(s *story) { s.name("a"); s.remove("a"); s.reapply(); s.delete("b") }),
	)

	DescribeTable("finds left over", findsLeftOver,
		Entry("a named node that stays in the place of a lost one", soak.NamedNodeStays, Replicas(4), func(s *story) {
			s.name("ab")
			s.lose("c")
			s.remove("ca")
			s.reapply()
		}),
	)

	DescribeTable("finds nothing amiss where",
		func(tell func(*story)) {
			Expect(check(Replicas(4), tell)).To(And(HaveField("Violations", BeEmpty()), HaveField("Leftovers", BeEmpty())))
		},
		Entry("the named nodes go, and a lost one is replaced", func(s *story) { s.name("ab"); s.lose("c"); s.remove("c"); s.launch("e"); s.remove("ab") }),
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
