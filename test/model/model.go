// Package model plays the ledger of removals and decide.Decide against a small model of all that surrounds them: the API
// server and its cache, core's queue, our controllers, workloads, users and faults. It has no goroutine and no real
// clock, so a seed repeats a run exactly. The files named check_*.go hold the promises, and never ask the ledger.
package model

import (
	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// Promise is one thing that must hold in every run.
type Promise string

// The promises.
const (
	JobsKept        Promise = "no job is taken before the deadline that it was told"
	ProtectionKept  Promise = "do-not-disrupt keeps a node until its removal is past recall"
	GroupsWhole     Promise = "groups go whole"
	CapHolds        Promise = "the cap holds"
	BudgetsHold     Promise = "budgets hold"
	ReplicasKept    Promise = "a static pool gives up no more than it was asked to"
	MarksKept       Promise = "a marked node goes or none, and not while it is protected"
	OneDomain       Promise = "one domain is replaced at a time"
	PauseKept       Promise = "no pause is cut short"
	PauseHolds      Promise = "once a DisruptionPause is confirmed, no removal is committed and no deadline falls"
	RateHolds       Promise = "no rate is passed in any span"
	WindowsHold     Promise = "nothing starts outside its window"
	RecoveryAwaited Promise = "no turn begins before the last one's workloads have recovered"
	SuccessorFirst  Promise = "a surging pod has a successor before it is evicted"
	OneRecord       Promise = "each NodeClaim that went is in exactly one record with phase Removed"
	TrueCause       Promise = "a record has the cause that took its nodes"
	ComesToRest     Promise = "everything comes to rest once the faults stop"
)

// Plant alters what passes between the model and the ledger, to show that a fault would be caught. Any field may be nil.
type Plant struct {
	// Event returns the event that the ledger gets instead, or nil for none.
	Event func(removal.Event) removal.Event
	// Action returns what the gate does instead of what removal.Next has said.
	Action func(removal.Removal, removal.Action) removal.Action
	// Objects edits what an inventory is built from. Of those, only the ledger's records are copies.
	Objects func(*inventory.Objects)
	// Observed edits what the ledger tells the decision.
	Observed func(*decide.Observed)
}

// Result is what came of one run.
type Result struct {
	// Failure is the first broken promise, which ends the run. It is nil if all were kept.
	Failure *Failure
	// Removals counts the records with nodes that reached the phase Removed.
	Removals int
	// Met counts how often each thing happened.
	Met map[Happening]int
	// Trace has all that happened, in order.
	Trace []Line
}

// Play makes the run of a seed.
func Play(seed uint64, plant Plant) Result {
	w := newWorld(seed, plant)
	w.run()
	return Result{Failure: w.failure, Removals: w.removals(), Met: lo.CountValuesBy(w.trace, Line.happening), Trace: w.trace}
}
