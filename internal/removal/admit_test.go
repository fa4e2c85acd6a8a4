package removal_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A place under the cap", func() {
	var t *world
	var first []types.UID
	BeforeEach(func() {
		t = track(2, Pool("pool"), Alike(4, "pool", "empty"), Alike(2, "pool", "drifted", Busy, Drifted))
		first = t.admit(decide.ByEmptiness)
		Expect(first).To(HaveLen(2))
	})

	It("counts against the cap for every method, until its own method releases it", func() {
		Expect(t.admit(decide.ByEmptiness)).To(BeEmpty())
		t.tell(removal.Released{Method: decide.ByDrift, Claims: first})
		Expect(t.admit(decide.ByDrift)).To(BeEmpty())
		t.tell(removal.Released{Method: decide.ByEmptiness, Claims: first[:1]})
		Expect(t.admit(decide.ByDrift)).To(HaveLen(1))
	})

	It("is not given twice for one node", func() {
		t.cluster.Cap = 6
		Expect(t.admit(decide.ByEmptiness)).To(And(HaveLen(2), Not(ContainElement(BeElementOf(first)))))
	})

	It("counts once when the node shows as leaving", func() {
		t.cluster.Cap = 3
		t.change(taken, first[0])
		t.change(Deleting, first[1])
		Expect(t.admit(decide.ByDrift)).To(HaveLen(1))
	})

	It("is no blocker of the node that has it", func() {
		Expect(t.report(first[0]).Reason).To(Equal(apis.ReasonEligible))
	})

	It("lasts however long core takes to start the command", func() {
		t.wait(time.Hour)
		Expect(t.admit(decide.ByDrift)).To(BeEmpty())
	})

	It("ends at once if core did not start the command", func() {
		t.tell(removal.Started{Claims: first})
		Expect(t.admit(decide.ByDrift)).To(HaveLen(2))
	})

	It("is given for all of a whole bid or for none", func() {
		t.cluster.Cap = 3
		bid := removal.Bid{Method: decide.ByDrift, Offers: map[types.UID]inventory.Weight{"drifted0": {}, "drifted1": {}}, Whole: true}
		Expect(t.Admit(t.cycle().Decisions, bid)).To(BeEmpty())
		bid.Whole = false
		Expect(t.Admit(t.cycle().Decisions, bid)).To(HaveLen(1))
	})
})

var _ = It("A static pool's place under the cap expires where its delete has timed out", func() {
	t := track(1, Pool("pool", Replicas(0)), Alike(2, "pool", "n"))
	Expect(t.admit(decide.ByScaleDown)).To(HaveLen(1))
	t.wait(2 * time.Minute)
	Expect(t.admit(decide.ByScaleDown)).To(BeEmpty())
	t.wait(time.Second)
	Expect(t.admit(decide.ByScaleDown)).To(HaveLen(1))
})

var _ = Describe("A delete that has timed out", func() {
	var w *world
	var claim types.UID
	BeforeEach(func() {
		w = track(1, Pool("pool"), Alike(2, "pool", "n"))
		claim = w.start(decide.ByEmptiness)[0]
		w.tell(removal.Deleting{Claim: claim})
	})

	It("keeps its place after core has given the node back, until the cache would show it", func() {
		w.change(givenBack, claim)
		Expect(w.admit(decide.ByEmptiness)).To(BeEmpty())
		w.wait(time.Minute)
		Expect(w.admit(decide.ByEmptiness)).To(HaveLen(1))
	})

	It("is still taken for ours after a second one was refused", func() {
		w.tell(removal.Deleting{Claim: claim}, removal.NotDeleted{Claim: claim})
		w.change(Deleting, claim)
		Expect(lo.Must(w.cycle().Of(claim)).Cause()).To(Equal(decide.CauseEmpty))
	})
})

var _ = It("A deleted node uses up its budget before the cache shows the delete", func() {
	w := track(0, Pool("pool", Budget("1")), Alike(2, "pool", "n"))
	claim := w.start(decide.ByEmptiness)[0]
	w.tell(removal.Deleting{Claim: claim}, removal.Deleted{Claim: claim})
	w.change(givenBack, claim)
	Expect(w.admit(decide.ByEmptiness)).To(BeEmpty())
	w.lose(claim)
	Expect(w.admit(decide.ByEmptiness)).To(HaveLen(1))
})
