package removal_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("An attempt to surge", func() {
	It("has no say over a node that was given back, while another of its nodes still drains", func() {
		machines := Alike(2, "pool", "n")
		t := track(0, Pool("pool"), machines)
		claims := t.reserve(decide.ByEmptiness)
		staying := machines[1].Claim.DeepCopy()
		for _, m := range machines {
			Condition(v1.ConditionTypeDisruptionReason)(m)
		}
		t.Prepare(claims, nil)
		Expect(t.SurgeCommand(claims, Now)).To(Equal(surge.Wait))
		Expect(t.SurgeAsked()).To(Receive())

		Deleting(machines[0])
		machines[1].Claim = staying
		open, _ := t.OpenAttempts(lo.Must(t.Decide(context.Background())).Inventory)
		t.ReportSurge(open[0], surge.Proceed, "", Now)
		Expect(t.SurgeCommitted(machines[0].Claim.UID)).To(Equal(surge.Proceed))
		Expect(t.SurgeCommitted(staying.UID)).To(Equal(surge.Wait))
	})
})
