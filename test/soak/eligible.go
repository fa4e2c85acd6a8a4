package soak

import (
	"maps"
	"time"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// answer is the DisruptionBlocked condition, whatever its status. It is zero until that has been written.
func (m *machine) answer() status.Condition {
	answer, _ := lo.Find(m.Status.Conditions, func(c status.Condition) bool { return c.Type == apis.ConditionTypeDisruptionBlocked })
	return answer
}

func (r *Replay) eligible() []*machine {
	return where(r.machines, func(m *machine) bool { return !m.leaving && m.answer().Reason == string(apis.ReasonEligible) })
}

// eligibleInVain finds the machines that say that nothing keeps them, while no other goes in their place.
func (r *Replay) eligibleInVain() []Finding {
	if lo.SomeBy(lo.Values(r.machines), func(m *machine) bool { return m.leaving }) {
		return nil
	}
	return lo.Map(r.eligible(), func(m *machine, _ int) Finding {
		return Finding{EligibleStays, m.Name + " is Eligible, and no node is being removed"}
	})
}

// excuseEligible starts their time again. A removal can begin and end between two renewals of the Lease.
func (r *Replay) excuseEligible() {
	maps.DeleteFunc(r.stalledAt, func(stall Finding, _ time.Duration) bool { return stall.Fault == EligibleStays })
}
