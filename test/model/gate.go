package model

import (
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// This file follows internal/core/gate.

// renewAfter is the age from which the gate keeps a surging command young.
const renewAfter = time.Minute

// stillWanted is the gate's answer while replacements boot.
func (c *controller) stillWanted(cmd *command) bool {
	return !slices.ContainsFunc(cmd.candidates, func(m *machine) bool {
		r, known := c.recentPlan().Of(m.uid())
		return known && len(r.GivingUp) > 0 && slices.Equal(r.Record.Status.Replacements, namesOf(cmd.replacements))
	})
}

// deleteCandidates mostly lets the deletes share a plan, since core makes them side by side.
func (c *controller) deleteCandidates(cmd *command) answer {
	plan, result := c.plan(), done
	for _, m := range cmd.candidates {
		if c.chance(4) {
			plan = c.plan()
		}
		if r, _ := plan.Of(m.uid()); r.Surge != nil && r.Surge.Step == surge.Wait && c.now.Sub(cmd.createdAt) > renewAfter {
			cmd.createdAt = c.now
		}
		result = max(result, c.gate(m, plan))
	}
	return result
}

func (c *controller) gate(m *machine, plan *removal.Plan) answer {
	r, known := plan.Of(m.uid())
	switch n := plan.Node(m.uid()); {
	case n == nil || n.Deleting || r.Deleted.Has(m.uid()):
		return done
	case r.Chosen:
		return tryAgain
	case !known || !r.Started() && !r.Record.Status.MustFinish:
		return unrecoverable
	}
	action := r.Action
	if c.plant.Action != nil {
		action = c.plant.Action(r, action)
	}
	switch {
	case action == removal.GiveUp:
		return unrecoverable
	case action == removal.Delete || action == removal.Record && c.commit(r):
		return lo.Ternary(c.deleteClaim(m) == succeeded, done, tryAgain)
	default:
		return tryAgain
	}
}
