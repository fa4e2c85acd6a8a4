package model

import (
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// commandLimit is the age at which core's queue gives a command up.
const commandLimit = 10 * time.Minute

// command is one of core's: some machines to delete once their replacements are ready.
type command struct {
	method     decide.Method
	candidates []*machine
	// launches is the number of replacements, and predecessors is the mark that they get.
	launches                   int
	predecessors, replacements []*machine
	// initialized are the replacements that the queue has seen ready. It never looks at those again.
	initialized []*machine
	createdAt   time.Time
}

// answer is what a step of a command tells the queue. Of several, the highest counts.
type answer int

const (
	done answer = iota
	tryAgain
	unrecoverable
)

func (c *controller) queued(m *machine) bool {
	has := func(cmd *command) bool { return slices.Contains(cmd.candidates, m) }
	return slices.ContainsFunc(c.commands, has) || slices.ContainsFunc(c.issued, has)
}

// startCommands marks the candidates and launches the replacements.
func (c *controller) startCommands() {
	for _, cmd := range c.issued {
		for _, m := range cmd.candidates {
			c.setDisruptedTaint(m, true)
			c.setCondition(m, v1.ConditionTypeDisruptionReason, string(cmd.method.Cause()))
		}
		c.mayCrash()
		started := removal.Started{Claims: uidsOf(cmd.candidates)}
		if cmd.launches > 0 && c.mishap(30) {
			c.note(LaunchRefused, namesOf(cmd.candidates)...)
			started.Refusal = "refused"
		} else {
			cmd.createdAt, cmd.replacements = c.now, c.launch(cmd.candidates[0].pool, cmd.launches, cmd.predecessors)
			c.marked.Insert(cmd.candidates...)
			c.commands, started.Replacements = append(c.commands, cmd), namesOf(cmd.replacements)
			c.note("command started", namesOf(cmd.candidates)...)
		}
		c.report(started)
	}
	c.issued = nil
}

func (c *controller) runQueue() {
	for _, cmd := range slices.Clone(c.commands) {
		result := c.awaitReplacements(cmd)
		if result == done {
			result = c.deleteCandidates(cmd)
		}
		if c.now.Sub(cmd.createdAt) > commandLimit {
			c.note(CommandTimedOut, namesOf(cmd.candidates)...)
			result = unrecoverable
		}
		if result == unrecoverable {
			c.note("command given up", namesOf(cmd.candidates)...)
			for _, m := range cmd.candidates {
				c.giveBack(m)
			}
			c.marked.Delete(cmd.candidates...)
			c.current = false
		}
		if result != tryAgain {
			c.commands = lo.Without(c.commands, cmd)
		}
	}
}

func (c *controller) awaitReplacements(cmd *command) answer {
	result := done
	for _, m := range lo.Without(cmd.replacements, cmd.initialized...) {
		switch {
		case c.cache.claims.shows(m.goneAt) || !c.stillWanted(cmd):
			return unrecoverable
		case m.node != nil && c.cache.claims.shows(m.bootAt):
			cmd.initialized = append(cmd.initialized, m)
		default:
			result = tryAgain
		}
	}
	return result
}

// giveBack takes core's marks off a machine. One that is being drained keeps its taint.
func (w *world) giveBack(m *machine) {
	if m.undeleted() {
		w.setDisruptedTaint(m, false)
	}
	if inventory.IsTrue(m.claim, v1.ConditionTypeDisruptionReason) {
		w.setCondition(m, v1.ConditionTypeDisruptionReason, "")
	}
}

// nominations are the replacements on which core's provisioner counts for the pods of a command's candidates.
func (c *controller) nominations() map[types.UID]decide.ObservedNode {
	nominated := map[types.UID]decide.ObservedNode{}
	for _, cmd := range c.commands {
		if slices.ContainsFunc(cmd.candidates, func(m *machine) bool { return len(m.pods) > 0 }) {
			for _, m := range cmd.replacements {
				nominated[m.uid()] = decide.ObservedNode{Nominated: true}
			}
		}
	}
	return nominated
}
