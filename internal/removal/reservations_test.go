package removal_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("Room that is reserved for a group", func() {
	var t *world
	begin := func(limit int, pool *v1.NodePool) {
		t = track(limit, pool, Alike(3, "pool", "member", Rack("a")), Alike(1, "pool", "single"), Alike(1, "pool", "leaving", Busy, Deleting))
	}
	// lasts returns for how long the single node stays held, or free, while one node after another drains.
	lasts := func(held bool, atMost time.Duration) time.Duration {
		start := t.now
		for ; t.now.Sub(start) < atMost; t.wait(10 * time.Second) {
			t.change(func(m *Machine) { m.Claim.DeletionTimestamp = new(metav1.NewTime(t.now)) }, "leaving0")
			if len(t.report("single0").Blockers) > 0 != held {
				break
			}
		}
		return t.now.Sub(start)
	}

	DescribeTable("lasts four minutes, and then the others have as long,",
		func(limit int, budget string) {
			begin(limit, Pool("pool", ByRack, Budget(budget)))
			for range 2 {
				Expect(lasts(true, time.Hour)).To(Equal(4 * time.Minute))
				Expect(lasts(false, time.Hour)).To(Equal(4 * time.Minute))
			}
		},
		Entry("under the cap", 3, "100%"),
		Entry("under a budget", 0, "3"),
		Entry("under both at once", 3, "3"),
	)

	It("adds up its time under one limit and then the other", func() {
		begin(3, Pool("pool", ByRack))
		Expect(lasts(true, 3*time.Minute)).To(Equal(3 * time.Minute))
		t.cluster.Cap = 0
		Budget("3")(t.cluster.Pools[0])
		Expect(lasts(true, time.Hour)).To(Equal(time.Minute))
	})

	It("gives the others their turn though a group of another pool is next", func() {
		begin(3, Pool("pool", ByRack))
		t.cluster.Pools = append(t.cluster.Pools, Pool("second", ByRack))
		t.cluster.Machines = append(t.cluster.Machines, Alike(3, "second", "next", Rack("b"), Consolidatable)...)
		Expect(lasts(true, time.Hour)).To(Equal(4 * time.Minute))
		Expect(lasts(false, time.Hour)).To(Equal(4 * time.Minute))
	})

	It("does not start afresh after a break, and costs no time while it keeps nobody", func() {
		begin(3, Pool("pool", ByRack))
		Expect(lasts(true, 3*time.Minute)).To(Equal(3 * time.Minute))
		t.change(DoNotDisrupt, "single0")
		lasts(true, 2*time.Minute)
		t.change(OnNode(v1.DoNotDisruptAnnotationKey, "false"), "single0")
		Expect(lasts(true, time.Hour)).To(Equal(time.Minute))
	})

	It("starts afresh for the next group once one has got its room", func() {
		begin(3, Pool("pool", ByRack))
		t.cluster.Machines = append(t.cluster.Machines, Alike(3, "pool", "next", Rack("b"), Consolidatable, Age(2*time.Hour))...)
		Expect(lasts(true, 3*time.Minute)).To(Equal(3 * time.Minute))
		t.change(Condition(v1.ConditionTypeInstanceTerminating), "leaving0")
		Expect(t.admit(decide.ByEmptiness)).To(ConsistOf(types.UID("member0"), types.UID("member1"), types.UID("member2")))
		t.cluster.Machines = append(t.cluster.Machines[3:4:4], append(t.cluster.Machines[5:], NewMachine("pool", "leaving0", Busy, Deleting))...)
		Expect(lasts(true, time.Hour)).To(Equal(4 * time.Minute))
	})
})
