package removal_test

import (
	"slices"
	"time"

	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A failed replacement", func() {
	var t *world
	BeforeEach(func() {
		t = track(2, Pool("pool"), Alike(3, "pool", "n", Busy, Drifted), Alike(1, "pool", "last", Busy, Drifted, Priority(-1)))
	})

	// begin starts two commands, each with one replacement that is named after its node.
	begin := func() []types.UID {
		GinkgoHelper()
		claims := t.admit(decide.ByDrift)
		Expect(claims).To(HaveLen(2))
		t.change(taken, claims...)
		for _, claim := range claims {
			t.tell(removal.Started{Claims: []types.UID{claim}, Replacements: []string{"for-" + string(claim)}})
		}
		return claims
	}
	fail := func(claims []types.UID) {
		for _, claim := range claims {
			t.tell(removal.LaunchFailed{Claim: "for-" + string(claim), Error: "no capacity"})
		}
		t.change(givenBack, claims...)
	}
	backsOffFor := func(d time.Duration) OmegaMatcher {
		return HaveField("Blockers", ContainElement(And(
			HaveField("Reason", apis.ReasonReplacementFailing), HaveField("Brief", "no capacity"), HaveField("Until", t.now.Add(d)),
		)))
	}

	It("makes its pool back off for twice as long each turn, up to ten minutes", func() {
		for _, minutes := range []time.Duration{1, 2, 4, 8, 10, 10} {
			fail(begin())
			Expect(t.report("last0")).To(backsOffFor(minutes * time.Minute))
			t.wait(minutes*time.Minute - time.Second)
			Expect(t.admit(decide.ByDrift)).To(BeEmpty())
			t.wait(time.Second)
		}
	})

	It("keeps its error when another of the same turn gives none", func() {
		claims := begin()
		fail(claims[:1])
		t.report("last0")
		t.change(givenBack, claims[1])
		Expect(t.report("last0")).To(backsOffFor(time.Minute))
	})

	It("shows while core is still retrying the launch", func() {
		claims := begin()
		replacement := NewMachine("pool", "for-"+string(claims[0]), Unlaunched)
		replacement.Claim.Status.Conditions = []status.Condition{{Type: v1.ConditionTypeLaunched, Status: metav1.ConditionUnknown, Reason: "LaunchFailed", Message: "no capacity"}}
		t.cluster.Machines = append(t.cluster.Machines, replacement)
		Expect(t.report(claims[0]).Blockers).To(ConsistOf(HaveField("Brief", "no capacity")))

		t.wait(time.Minute)
		t.cluster.Machines = lo.Without(t.cluster.Machines, replacement)
		t.change(givenBack, claims...)
		Expect(t.report("last0")).To(backsOffFor(time.Minute))
	})

	It("is forgotten when the pool is edited", func() {
		fail(begin())
		Expect(t.report("n0")).To(backsOffFor(time.Minute))
		t.cluster.Pools[0].Generation++
		Expect(t.report("n0").Reason).To(Equal(apis.ReasonEligible))
	})

	It("causes no back-off if the pool has been edited since its launch", func() {
		claims := begin()
		t.cluster.Pools[0].Generation++
		fail(claims)
		Expect(t.admit(decide.ByDrift)).To(HaveLen(2))
	})

	It("is forgotten if nothing is tried for long", func() {
		fail(begin())
		t.report("n0")
		t.wait(16 * time.Minute)
		Expect(t.report("n0").Reason).To(Equal(apis.ReasonReplacementFailing))
		t.wait(time.Second)
		Expect(t.report("n0").Reason).To(Equal(apis.ReasonEligible))
	})

	DescribeTable("and then a removal that goes through",
		func(replacements []string, remembered bool) {
			fail(begin())
			t.report("n0")
			t.wait(time.Minute)
			claims := t.admit(decide.ByDrift)
			t.change(taken, claims...)
			t.tell(removal.Started{Claims: claims, Replacements: replacements})
			t.tell(removal.Deleted{Claim: claims[0]})
			t.change(Deleting, claims[0])
			Expect(slices.Contains(t.report("last0").BlockerReasons(), apis.ReasonReplacementFailing)).To(Equal(remembered))
		},
		Entry("is forgotten if that one launched a node", []string{"new"}, false),
		Entry("is remembered if that one needed none", nil, true),
	)

	It("is not what a command without replacements ends in", func() {
		t.tell(removal.Started{Claims: t.admit(decide.ByDrift)})
		Expect(t.report("n0").Reason).To(Equal(apis.ReasonEligible))
	})
})
