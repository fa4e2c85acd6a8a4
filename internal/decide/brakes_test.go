package decide_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func (w *world) paused(pauses ...*v1alpha1.DisruptionPause) *world {
	w.Pauses.Items = pauses
	return w
}

// rated puts on record a removal of so many nodes with pods, which was committed that long ago.
func (w *world) rated(nodes int, ago time.Duration) *world {
	w.Removals = append(w.Removals, &v1alpha1.NodeRemoval{
		Spec:   v1alpha1.NodeRemovalSpec{NodePoolUID: w.Pools[0].UID},
		Status: v1alpha1.NodeRemovalStatus{Phase: v1alpha1.PhaseRemoved, RatedNodes: nodes, CommittedAt: new(metav1.NewTime(Now.Add(-ago)))},
	})
	return w
}

func (w *world) stepOf(name string) decide.Step { return w.reports()[name].Step }

var closedForJobs = func(m *Machine) {
	Working(m)
	Tainted(inventory.Closed, time.Minute)(m)
}

var _ = Describe("The brakes:", func() {
	some := func(count int, options ...MachineOption) []*Machine { return Alike(count, "pool", "a", options...) }
	in := func(options ...PoolOption) func(...[]*Machine) *world {
		return func(machines ...[]*Machine) *world {
			return worldOf(0, []*v1.NodePool{Pool("pool", options...)}, machines...).answer("", coreAgrees)
		}
	}
	never := ConsolidateAfter("Never")

	DescribeTable("a pause keeps", func(cause decide.Cause, w *world) {
		Expect(w.paused(Pause("other", "1h"), Pause("pool", "1m")).starting()).To(ConsistOf("a0"))
		Expect(w.paused(Pause("", "1h"), Pause("pool", "5m")).starting()).To(BeEmpty())
		Expect(w.reports()["a0"]).To(And(HaveField("Cause", cause), HaveField("Step", decide.Keep),
			keptFor(apis.ReasonPaused, `All disruption is paused by on-call until 2030-01-01T12:59:00Z, for "an incident"`)))
		Expect(w.paused(Pause("pool", "in a while")).reports()["a0"]).To(keptFor(apis.ReasonPaused, "NodePool pool is paused by on-call until it is resumed"))
		w.Pauses = inventory.Pauses{Unread: "forbidden"}
		Expect(w.reports()["a0"]).To(keptFor(apis.ReasonPaused, "cannot be read"))
	},
		Entry("an empty node", decide.CauseEmpty, in()(some(1))),
		Entry("an underused one", decide.CauseUnderutilized, in()(some(1, Busy))),
		Entry("a drifted one", decide.CauseDrifted, in()(some(1, Busy, Drifted))),
		Entry("one that is to go now", decide.CauseRequested, in()(some(1, Busy, ToReplaceNow))),
		Entry("a static pool's surplus", decide.CauseScaledDown, in(Replicas(0))(some(1, Busy))),
	)

	DescribeTable("no further node closes, and a closed one stays so, under", func(w *world) {
		w.Machines = append(some(1, Drifted, closedForJobs), NewMachine("pool", "open", Drifted, Working))
		Expect([]decide.Step{w.stepOf("a0"), w.stepOf("open")}).To(HaveExactElements(decide.Close, decide.Keep))
		By("keeping it closed long after its job has ended")
		w.Machines = some(1, Drifted, Busy, Tainted(inventory.Closed, time.Hour))
		Expect(w.stepOf("a0")).To(Equal(decide.Close))
	},
		Entry("a pause", in(never)().paused(Pause("", "1h"))),
		Entry("a pause and a budget of 0", in(never, Budget("0"))().paused(Pause("", "1h"))),
		Entry("a pause of a static pool that shrinks", in(Replicas(0))().paused(Pause("", "1h"))),
		Entry("a window that is shut", in(never, RolloutWindow(AtNight))()),
	)

	It("a node that a pause keeps from expiry is wanted gone", func() {
		w := in(Replicas(1))(some(1, func(m *Machine) { m.Claim.Spec.ExpireAfter = v1.MustParseNillableDuration("30m") })).paused(Pause("", "1h"))
		Expect(w.reports()["a0"]).To(And(HaveField("Cause", decide.CauseExpired), HaveField("Reason", apis.ReasonPaused)))
	})

	DescribeTable("so many nodes start", func(want int, w *world) { Expect(w.starting()).To(HaveLen(want)) },
		Entry("inside a window", 2, in(never, RolloutWindow("0 11 * * * for 2h"))(some(2, Busy, Drifted))),
		Entry("within its budget", 1, in(never, Budget("1"), RolloutWindow("0 11 * * * for 2h"))(some(2, Busy, Drifted))),
		Entry("outside it", 0, in(never, RolloutWindow(AtNight))(some(2, Busy, ToReplace))),
		Entry("outside it, in a static pool", 0, in(Replicas(2), RolloutWindow(AtNight))(some(2, Drifted))),
		Entry("under an unusable one", 0, in(never, RolloutWindow("at night"))(some(2, Drifted))),
		Entry("by consolidation, outside the rollout's window", 2, in(RolloutWindow(AtNight))(some(2, Busy))),
		Entry("by consolidation, outside its own", 0, in(ConsolidationWindow(AtNight))(some(2, Busy))),
		Entry("by consolidation, under an unusable one", 0, in(ConsolidationWindow("at night"))(some(2, Busy))),
		Entry("for being empty, at all hours and any rate", 3, in(ConsolidationWindow(AtNight), Rate("1/1h"))(some(3)).rated(1, 0)),
		Entry("by drift, under a rate", 2, in(never, Rate("3/1h"))(some(5, Busy, Drifted)).rated(1, time.Minute).rated(3, 2*time.Hour)),
		Entry("by drift and consolidation together", 3, in(Rate("3/1h"))(some(2, Busy, Drifted), Alike(3, "pool", "b", Busy))),
		Entry("by drift, without pods to evict", 5, in(never, Rate("1/1h"))(some(5, Drifted)).rated(1, 0)),
		Entry("as a group that the rest of the rate does not cover", 0, in(never, ByRack, Rate("3/1h"))(some(3, Rack("r"), Busy, Drifted)).rated(1, 0)),
		Entry("in a static scale-down, at any rate", 4, in(Replicas(1), Rate("1/1h"))(some(5, Busy)).rated(1, 0)),
		Entry("under an unusable rate", 0, in(Rate("6"))(some(2, Busy, Drifted))),
	)

	It("a window and a rate give their end", func() {
		Expect(in(never, RolloutWindow(AtNight))(some(1, Drifted)).reports()["a0"]).
			To(keptFor(apis.ReasonOutsideWindow, "next opens at 2030-01-02T01:00:00Z (Wed 2 Jan 02:00 in Europe/Berlin)"))
		w := in(never, ByRack, Rate("3/1h"))(some(2, Rack("r"), Busy, Drifted)).rated(1, 10*time.Minute).rated(1, 30*time.Minute).rated(1, 50*time.Minute)
		Expect(w.reports()["a0"]).To(keptFor(apis.ReasonRateLimitReached, "3/1h, is used up until 2030-01-01T12:30:01Z"))
		Rate("1/1h")(w.Pools[0])
		Expect(w.reports()["a0"]).To(keptFor(apis.ReasonGroupTooLarge, "more than the max-removal-rate"))
	})

	DescribeTable("replace=now takes one node at a time, and no other, past", func(options ...PoolOption) {
		w := in(append(options, never)...)(oldIn(ZoneA, 1), Alike(2, "pool", "now", Zone(ZoneB), Busy, ToReplaceNow)).rated(1, 0)
		first := w.act()
		Expect(first).To(ConsistOf(HavePrefix("now")))
		second := lo.Without([]string{"now0", "now1"}, first...)[0]
		Expect(w.reports()[second]).To(keptFor(apis.ReasonAwaitingRolloutTurn, "one node at a time, and is at "+first[0]))
		w.swap(first...)
		Expect(w.act()).To(ConsistOf(second))
	},
		Entry("a budget of 0", Budget("0")),
		Entry("a freeze", budgetForAnHour("0")),
		Entry("a window", RolloutWindow(AtNight)),
		Entry("an unusable window", RolloutWindow("at night")),
		Entry("the rate", Rate("1/1h")),
		Entry("the others that want the budget", Budget("1")),
		Entry("the pause between turns, which it does not end", ZoneByZone, pausing("1h"), func(pool *v1.NodePool) {
			SetTurn(pool, &marks.Turn{Label: corev1.LabelTopologyZone, Domain: marks.Domain{Value: ZoneC}, Since: Now.Add(-time.Minute), Ended: Now})
		}),
	)

	DescribeTable("replace=now does not pass, even where real drift would,", func(reason apis.Reason, option MachineOption) {
		w := in(never, Budget("0"))(some(1, Drifted, Grace(time.Hour), ToReplaceNow, option))
		w.PDBs = append(w.PDBs, PDB("guarded", "guarded"))
		Expect(w.reports()["a0"]).To(keptFor(reason, ""))
	},
		Entry(nil, apis.ReasonScaleDownDisabledAnnotation, DoNotDisrupt), Entry(nil, apis.ReasonDoNotDisruptPod, Running(Pod(Protected))),
		Entry(nil, apis.ReasonPodDisruptionBudget, Running(Pod(App("guarded")))), Entry(nil, apis.ReasonAwaitingCompletion, Working),
	)

	It("replace=now closes one node at a time for its jobs under a budget of 0, and takes a whole group", func() {
		w := in(never, Budget("0"))(some(2, Working, ToReplaceNow))
		w.act()
		w.act()
		Expect([]decide.Step{w.stepOf("a0"), w.stepOf("a1")}).To(ConsistOf(decide.Close, decide.Keep))
		Expect(in(never, ByRack, Budget("0"))(some(2, Rack("r")), Alike(1, "pool", "now", Rack("r"), ToReplaceNow)).starting()).To(HaveLen(3))
	})
})
