package removal_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("Next", func() {
	launch := func(w *world, options ...MachineOption) {
		w.cluster.Machines = append(w.cluster.Machines, NewMachine("pool", "new", options...))
	}

	DescribeTable("for a drifted node", func(meanwhile func(*world), want removal.Action) {
		w := track(0, Pool("pool", ConsolidateAfter("Never")), Alike(1, "pool", "n", Busy, Drifted))
		w.start(decide.ByDrift, "new")
		meanwhile(w)
		Expect(w.next("n0")).To(Equal(want))
	},
		Entry("waits for a replacement that the cache lacks", func(*world) {}, removal.Wait),
		Entry("waits for one that boots", func(w *world) { launch(w, Unregistered) }, removal.Wait),
		Entry("deletes once it is ready", func(w *world) { launch(w) }, removal.Delete),
		Entry("gives up if that is being deleted by then", func(w *world) { launch(w, Deleting) }, removal.GiveUp),
		Entry("gives up for do-not-disrupt", func(w *world) { w.change(DoNotDisrupt, "n0") }, removal.GiveUp),
		Entry("gives up for a job", func(w *world) { w.change(Working, "n0") }, removal.GiveUp),
		Entry("stands by that when the protection has gone again", func(w *world) {
			w.change(DoNotDisrupt, "n0")
			w.cycle()
			w.change(OnNode(v1.DoNotDisruptAnnotationKey, "false"), "n0")
			launch(w)
		}, removal.GiveUp),
		Entry("asks again after a delete that was refused", func(w *world) {
			launch(w)
			w.tell(removal.Deleting{Claim: "n0"}, removal.NotDeleted{Claim: "n0"})
			w.change(DoNotDisrupt, "n0")
		}, removal.GiveUp),
	)

	It("gives up all the nodes of one simulation, but only the protected one of several empty nodes", func() {
		for method, want := range map[decide.Method]removal.Action{decide.ByDrift: removal.GiveUp, decide.ByEmptiness: removal.Delete} {
			w := track(0, Pool("pool"), Alike(2, "pool", "n", Drifted))
			Expect(w.start(method)).To(HaveLen(2))
			w.change(DoNotDisrupt, "n0")
			Expect(w.next("n0")).To(Equal(removal.GiveUp))
			Expect(w.next("n1")).To(Equal(want))
		}
	})

	It("gives up when a booting host is lost", func() {
		w := track(0, Pool("pool", ConsolidateAfter("Never")), Alike(1, "pool", "n", Busy, Drifted))
		claims := w.admit(decide.ByDrift)
		launch(w, Unregistered)
		w.change(taken, claims...)
		w.tell(removal.Started{Claims: claims, Hosts: []string{"new"}})
		Expect(w.next("n0")).To(Equal(removal.Wait))
		w.lose("new")
		Expect(w.next("n0")).To(Equal(removal.GiveUp))
	})

	It("gives up when a replacement is lost during a surge, which core's queue does not notice", func() {
		app := NewService("app", 1)
		w := track(0, Pool("pool", ConsolidateAfter("Never")), Alike(1, "pool", "n", Running(app.Pod("pod", Surging)), Drifted))
		w.cluster.Keys.Surge, w.cluster.Workloads = true, Workloads(app)
		w.start(decide.ByDrift, "new")
		launch(w)
		Expect(w.next("n0")).To(Equal(removal.Wait))
		Expect(lo.Must(w.cycle().Of("n0")).Surge).NotTo(BeNil())
		w.lose("new")
		Expect(w.next("n0")).To(Equal(removal.GiveUp))
	})

	Context("for a group", func() {
		var w *world
		commit := func() {
			w.tell(removal.Stored{Record: lo.Must(w.cycle().Of("n0")).Commitment(w.now)})
		}
		BeforeEach(func() {
			w = track(0, Pool("pool", ByRack), Alike(3, "pool", "n", Rack("a")))
			w.start(decide.ByEmptiness)
		})

		It("deletes nothing before the record is stored, and then all, whatever protects a member", func() {
			Expect(w.next("n0")).To(Equal(removal.Record))
			Expect(w.cycle().ToFinish).To(BeEmpty())
			commit()
			w.change(DoNotDisrupt, "n1")
			Expect(w.next("n0")).To(Equal(removal.Delete))
			w.tell(removal.Deleted{Claim: "n0"})
			Expect(inventory.UIDs(w.cycle().ToFinish)).To(ConsistOf(types.UID("n1"), types.UID("n2")))
		})

		It("still asks for the record after the loss of a member, which gets one of its own", func() {
			w.cycle()
			w.change(Deleting, "n2")
			Expect(w.next("n0")).To(Equal(removal.Record))
			plan := w.cycle()
			Expect(lo.Must(plan.Of("n0")).Claims()).To(HaveLen(2))
			Expect(lo.Must(plan.Of("n2")).Cause()).To(Equal(decide.CauseDeleted))
		})
	})
})

var _ = It("A commit that landed for an earlier choice does not put a later one past recall", func() {
	w := track(0, Pool("pool", ByRack), Alike(2, "pool", "n", Rack("x")))
	claims := w.admit(decide.ByEmptiness)
	earlier := lo.Must(w.cycle().Of(claims[0])).Commitment(w.now)
	w.tell(removal.NotStored{Name: earlier.Name, MayHaveLanded: true})
	w.wait(time.Second)
	w.tell(removal.Chosen{Method: decide.ByEmptiness, Units: pack.Units(w.cycle().Inventory.Nodes, order.ByLoad)})
	w.change(taken, claims...)
	w.change(DoNotDisrupt, claims[0])
	w.tell(removal.Started{Claims: claims}, removal.Stored{Record: earlier})
	Expect(w.next(claims[0])).To(Equal(removal.GiveUp))
})
