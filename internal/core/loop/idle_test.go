package loop

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("A pass", func() {
	settled := inputs{empty: 1, busy: 2, changedAt: time.Unix(100, 0)}

	DescribeTable("leaves out", func(change func(*inputs), want idle) {
		current := settled
		change(&current)
		Expect(current.idleSince(&settled)).To(Equal(want))
		Expect(current.idleSince(nil)).To(BeZero(), "after a pass that did not settle, all methods run")
	},
		Entry("both methods while nothing is new", func(*inputs) {}, idle{emptiness: true, consolidation: true}),
		Entry("only consolidation once the empty nodes differ", func(f *inputs) { f.empty++ }, idle{consolidation: true}),
		Entry("only consolidation while an empty node is to start", func(f *inputs) { f.startsEmpty = true }, idle{consolidation: true}),
		Entry("only emptiness once the busy nodes differ", func(f *inputs) { f.busy++ }, idle{emptiness: true}),
		Entry("only emptiness once core's state has changed", func(f *inputs) { f.changedAt = time.Unix(101, 0) }, idle{emptiness: true}),
		Entry("only emptiness while a node lacks a verdict", func(f *inputs) { f.awaitsVerdict = true }, idle{emptiness: true}),
	)

	It("is put off until its time is up, or a drifted node has gone", func() {
		now := time.Unix(100, 0)
		r := rest{until: now.Add(time.Second), drifted: 3}
		Expect(r.lasts(now, 3)).To(BeTrue())
		Expect(r.lasts(now, 2)).To(BeFalse())
		Expect(r.lasts(r.until, 3)).To(BeFalse())
	})
})
