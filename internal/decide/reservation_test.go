package decide_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func oneLeaving(pool string, options ...MachineOption) []*Machine {
	return Alike(1, pool, "leaving", append([]MachineOption{Busy, Deleting}, options...)...)
}

var _ = Describe("Held room", func() {
	rack := func(options ...MachineOption) []*Machine {
		return Alike(3, "racks", "g", append(options, Rack("a"))...)
	}
	singles := func(count int, pool string, options ...MachineOption) []*Machine {
		return Alike(count, pool, "s", options...)
	}
	pools := func(all ...*v1.NodePool) []*v1.NodePool { return all }
	racks := func(options ...PoolOption) *v1.NodePool { return Pool("racks", append(options, ByRack)...) }
	holdsOn := func(w *world, name string) []decide.Blocker {
		return lo.Filter(w.reports()[name].Blockers, func(b decide.Blocker, _ int) bool { return isForReservation(b) })
	}

	DescribeTable("keeps single nodes, which name the group,",
		func(reason apis.Reason, w *world) {
			Expect(w.starting()).To(BeEmpty())
			Expect(holdsOn(w, "s0")).To(ConsistOf(And(HaveField("Reason", reason), HaveField("Brief", ContainSubstring(RackLabel+"=a")))))
			Expect(holdsOn(w, "g0")).To(BeEmpty())
			Expect(w.decide().Reservations[0].Keeps).To(Equal(2))

			w.observed.Reserves = false
			Expect(w.starting()).To(ConsistOf("s0", "s1"))
		},
		Entry("in another pool", apis.ReasonParallelismLimitReached,
			worldOf(3, pools(racks(), Pool("other")), rack(), singles(2, "other"), oneLeaving("other"))),
		Entry("in another static pool", apis.ReasonParallelismLimitReached,
			worldOf(3, pools(racks(Replicas(0)), Pool("other", Replicas(0))), rack(), singles(2, "other", Busy), oneLeaving("other"))),
		Entry("of another method", apis.ReasonParallelismLimitReached,
			worldOf(3, pools(racks(Replicas(0)), Pool("other")), rack(), singles(2, "other", Busy, Drifted), oneLeaving("other"))),
		Entry("under the pool's budget", apis.ReasonBudgetExhausted,
			worldOf(0, pools(racks(Budget("3"))), rack(Busy, Drifted), singles(2, "racks", Busy, Drifted), oneLeaving("racks")).answer("g", coreAgrees)),
	)

	DescribeTable("is not held",
		func(w *world) {
			Expect(w.starting()).To(ConsistOf("s0", "s1"))
			Expect(holdsOn(w, "s0")).To(BeEmpty())
		},
		Entry("for a group with a protected member",
			worldOf(3, pools(racks()), rack(DoNotDisrupt), singles(2, "racks"), oneLeaving("racks"))),
		Entry("for a group that is larger than the cap",
			worldOf(2, pools(racks()), rack(), singles(2, "racks"))),
		Entry("for a group that its own budget keeps",
			worldOf(3, pools(racks(Budget("0")), Pool("other")), rack(), singles(2, "other"), oneLeaving("other"))),
		Entry("for a group that a floor keeps",
			worldOf(3, pools(racks(Key(apis.MinNodesAnnotationKey, "1")), Pool("other")), rack(), singles(2, "other"), oneLeaving("other"))),
		Entry("for a drifted group whose pods fit nowhere",
			worldOf(0, pools(racks(Budget("3"))), rack(Busy, Drifted), singles(2, "racks", Busy, Drifted), oneLeaving("racks")).
				answer("g", decide.Verdict{Finding: decide.NoMatchingNode})),
		Entry("for a drifted group that core has not been asked about",
			worldOf(0, pools(racks(Budget("3"))), rack(Busy, Drifted), singles(2, "racks", Busy, Drifted), oneLeaving("racks"))),
		Entry("for a busy group that core has not been asked about",
			worldOf(3, pools(racks()), rack(Busy), singles(2, "racks", Busy, Drifted), oneLeaving("racks"))),
		Entry("behind a removal that waits for jobs",
			worldOf(0, pools(racks(Budget("3"))), rack(), singles(2, "racks"), oneLeaving("racks", Working))),
		Entry("behind a stuck drain",
			worldOf(3, pools(racks()), rack(), singles(2, "racks"), oneLeaving("racks", deletedFor(6*time.Minute)))),
		Entry("against nodes that rank ahead",
			worldOf(3, pools(racks()), rack(), singles(2, "racks", Priority(1)), oneLeaving("racks"))),
		Entry("against another pool, where the group lacks only its own budget",
			worldOf(9, pools(racks(Budget("3")), Pool("other")), rack(), singles(2, "other"), oneLeaving("racks"))),
	)

	It("is timed also where it keeps only nodes that core has refused, which are not asked again", func() {
		w := worldOf(3, pools(racks(), Pool("other")), rack(), singles(1, "other", Busy), oneLeaving("other"))
		w.answer("s0", decide.Verdict{Finding: decide.NothingCheaper})
		Expect(w.decide().Reservations).To(ContainElement(HaveField("Keeps", 1)))
	})

	It("is not held under the cap either, once the time for the pool's groups is up", func() {
		w := worldOf(3, pools(racks()), rack(), singles(2, "racks"), oneLeaving("racks"))
		w.observed.OutOfTime = sets.New(decide.Limit{Pool: "racks"})
		Expect(w.starting()).To(ConsistOf("s0", "s1"))
	})

	It("is not held for a group that has its places already", func() {
		w := worldOf(5, pools(racks(Replicas(0)), Pool("other")), rack(), singles(3, "other"))
		w.observed.Starting = map[types.UID]decide.Method{"g0": decide.ByScaleDown, "g1": decide.ByScaleDown, "g2": decide.ByScaleDown}
		Expect(w.turn(decide.ByEmptiness)).To(HaveLen(2))
		Expect(w.turn(decide.ByScaleDown)).To(BeEmpty())
	})

	It("goes to one of two groups, and does not keep that one", func() {
		w := worldOf(3, pools(racks(Budget("3")), Pool("other", ByRack, Budget("3"))), rack(), Alike(3, "other", "h", Rack("b")), oneLeaving("racks"))
		Expect(len(holdsOn(w, "g0")) + len(holdsOn(w, "h0"))).To(Equal(1))
		w.terminate("leaving0")
		Expect(w.starting()).To(HaveLen(3))
	})

	It("lets no two holds keep each other", func() {
		// The first group lacks its budget, and the second the cap.
		w := worldOf(4, pools(racks(Budget("3")), Pool("other", ByRack)), rack(Priority(1)), Alike(4, "other", "h", Rack("b")), oneLeaving("racks"))
		Expect(w.decide().Reservations).To(HaveLen(2))
		Expect(holdsOn(w, "h0")).To(BeEmpty())

		w = worldOf(4, pools(racks(Budget("3")), Pool("other", ByRack)), rack(), Alike(4, "other", "h", Rack("b")), oneLeaving("racks"))
		Expect(holdsOn(w, "h0")).To(BeEmpty())
		Expect(holdsOn(w, "g0")).To(HaveLen(1))
	})

	Context("for a group that fits", func() {
		DescribeTable("leaves an earlier turn only what the group does not need",
			func(others int, w *world) {
				Expect(w.answer("g", coreAgrees).turn(decide.ByEmptiness)).To(HaveLen(others))
				Expect(w.starting()).To(And(HaveLen(3+others), ContainElements("g0", "g1", "g2")))
			},
			Entry("of the cap", 2, worldOf(5, pools(racks(), Pool("other")), rack(Busy, Drifted, Priority(1)), singles(4, "other"))),
			Entry("or nothing", 0, worldOf(3, pools(racks(), Pool("other")), rack(Busy, Drifted, Priority(1)), singles(4, "other"))),
			Entry("of the budget", 1, worldOf(0, pools(racks(Budget("4"))), rack(Busy, Drifted, Priority(1)), singles(4, "racks"))),
			Entry("of the group's budget, where their own is larger", 1,
				worldOf(0, pools(racks(budgetFor(v1.DisruptionReasonDrifted, "4"))), rack(Busy, Drifted, Priority(1)), singles(6, "racks"))),
			Entry("and all of their own budget, where that is smaller", 2,
				worldOf(0, pools(racks(budgetFor(v1.DisruptionReasonEmpty, "2"))), rack(Busy, Drifted, Priority(1)), singles(4, "racks"))),
		)

		DescribeTable("starts as many others beside it as fit",
			func(w *world) { Expect(w.starting()).To(And(HaveLen(5), ContainElements("g0", "g1", "g2"))) },
			Entry("in its own turn", worldOf(5, pools(racks()), singles(3, "racks"), rack())),
			Entry("in a later turn", worldOf(5, pools(racks(), Pool("other")), rack(), singles(3, "other", Busy, Drifted))),
			Entry("in another static pool", worldOf(5, pools(racks(Replicas(0)), Pool("other", Replicas(0))), rack(), singles(3, "other"))),
		)

		It("yields to a node that ranks ahead", func() {
			w := worldOf(4, pools(racks(), Pool("other")), rack(Busy, Drifted, Priority(1)), singles(2, "other"), Alike(2, "other", "first", Priority(2)))
			Expect(w.answer("g", coreAgrees).turn(decide.ByEmptiness)).To(ConsistOf("first0", "first1"))
		})

		It("gives no turn away to a node that ranks ahead but has not been simulated", func() {
			w := worldOf(5, pools(racks(), Pool("other")), rack(), singles(1, "other", Busy), Alike(1, "other", "first", Busy, Priority(2)))
			Expect(w.answer("s", coreAgrees).turn(decide.ByConsolidation)).To(ConsistOf("s0"))
		})
	})
})
