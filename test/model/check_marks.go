package model

import (
	"slices"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

func (m *machine) hasRemoveKey() bool {
	return lo.HasKey(m.claim.Annotations, apis.RemoveAnnotationKey)
}

// checkMarks is for a wave of a static pool, which is chosen from what the API server shows.
func (c *controller) checkMarks(wave []*machine) {
	p := wave[0].pool
	for _, m := range lo.Filter(wave, func(m *machine, _ int) bool { return m.hasRemoveKey() }) {
		c.note(MarkedChosen, m.name)
		if !m.protectedAt.IsZero() || slices.ContainsFunc(m.pods, func(p *pod) bool { return !p.protectedAt.IsZero() }) {
			c.fail(MarksKept, m.name, "is chosen, but is marked and protected")
		}
	}
	// A node may also go for a marked member of its group, or for a marked node that it replaces. A command that a crash
	// has lost counts for as long as its NodeClaim shows it.
	replacingMarked := len(c.machinesOf(p, func(m *machine) bool {
		return m.hasRemoveKey() && (c.leaving(m) || m.undeleted() && inventory.IsTrue(m.claim, v1.ConditionTypeDisruptionReason))
	})) > 0
	unmarked, found := lo.Find(wave, func(m *machine) bool { return !slices.ContainsFunc(m.group, (*machine).hasRemoveKey) })
	staying := c.machinesOf(p, func(m *machine) bool {
		return m.undeleted() && !m.choice.bound && !c.marked.Has(m) && !slices.Contains(wave, m) && !m.hasRemoveKey()
	})
	if found && !replacingMarked && len(staying) < p.replicas() {
		c.fail(MarksKept, unmarked.name, "is chosen in the place of a marked node")
	}
}
