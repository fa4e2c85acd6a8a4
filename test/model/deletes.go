package model

import (
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// This file follows internal/apply/deletes.

var deleteFaults = map[outcome]Happening{refused: DeleteRefused, lost: DeleteLost, landed: DeleteLanded}

// deleteClaim makes one of Karpenter's own deletes. Like its callers, it takes a NodeClaim that has gone as deleted.
func (c *controller) deleteClaim(m *machine) outcome {
	c.report(removal.Deleting{Claim: m.uid()})
	if m.gone() {
		c.report(removal.NotDeleted{Claim: m.uid()})
		return succeeded
	}
	result := c.outcomeOf(c.faults.deletesUntil)
	if result != succeeded {
		c.note(deleteFaults[result], m.name)
	}
	if result != refused {
		m.mayClaim()
	}
	if result.lands() && m.undeleted() {
		c.checkDelete(m)
		c.delete(m, m.choice.cause)
	}
	c.mayCrash()
	switch result {
	case succeeded:
		c.report(removal.Deleted{Claim: m.uid()})
	case refused:
		c.report(removal.NotDeleted{Claim: m.uid()})
	}
	return result
}

// finish is the finisher's pass, which a plan with such work brings.
func (c *controller) finish() {
	if c.recentPlan().Due.Has(removal.FinishRemovals) {
		c.finishNow()
	}
}

func (c *controller) finishNow() {
	for _, n := range c.plan().ToFinish {
		c.deleteClaim(c.machine(n.Claim.UID))
	}
}
