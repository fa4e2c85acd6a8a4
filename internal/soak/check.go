// Package soak judges the recorded history of a cluster against the extension's promises. It is pure, and shares no
// logic with the controllers, so that a mistake of theirs is not repeated here.
//
// It knows what the soak uses and no more. Only Karpenter deletes nodes and running jobs; nothing expires or has a
// deadline; on-completion pods have the annotation; budgets are one whole number; limits are never tightened.
package soak

import (
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Change is one write to a NodePool, a NodeClaim, a Node or a Pod.
type Change struct {
	At     time.Time
	Object client.Object
	// Gone means that the object has ceased to exist.
	Gone bool
}

// Fault is a way to break a promise.
type Fault string

// The faults.
const (
	JobEvicted   Fault = "on-completion pod evicted"
	GroupSplit   Fault = "group split"
	CapPassed    Fault = "cap passed"
	BudgetPassed Fault = "budget passed"
	FloorPassed  Fault = "floor passed"
	WrongSize    Fault = "static pool not at its size"
	TaintLeft    Fault = "taint left over"
	Unfinished   Fault = "work unfinished"
)

// Finding is one occurrence of a Fault.
type Finding struct {
	Fault  Fault
	Detail string
}

// Feat is something that must happen for a run to have put the promises to the test.
type Feat string

// The feats.
const (
	ScaledDown    Feat = "static scale-down"
	StaticDrift   Feat = "static drift"
	Drift         Feat = "drift"
	Emptiness     Feat = "emptiness"
	Consolidation Feat = "consolidation"
	GroupRemoved  Feat = "group removed"
	JobSucceeded  Feat = "job succeeded"
	JobAwaited    Feat = "job awaited on a tainted node"
	CapReached    Feat = "cap reached"
	BudgetReached Feat = "budget reached"
	FloorReached  Feat = "floor reached"
)

// Report is the verdict on a history.
type Report struct {
	// Violations are final: no later change makes up for one.
	Violations []Finding
	// Leftovers are wrong only if the history ends here.
	Leftovers []Finding
	Feats     map[Feat]int
	// Journal has a line for each step in the life of a NodeClaim, and for each violation.
	Journal []string
}

// Check replays a history, which has every change in the order of writing, under --max-scale-down-parallelism.
func Check(history []Change, parallelism int) Report {
	r := newReplay(parallelism)
	for _, change := range history {
		r.apply(change)
	}
	r.report.Leftovers = r.leftovers()
	return r.report
}

func (r *replay) note(format string, args ...any) {
	r.report.Journal = append(r.report.Journal, r.now.Format(time.StampMilli)+" "+fmt.Sprintf(format, args...))
}

func (r *replay) violate(fault Fault, format string, args ...any) {
	detail := fmt.Sprintf(format, args...)
	r.note("%s: %s", fault, detail)
	r.report.Violations = append(r.report.Violations, Finding{fault, r.now.Format(time.StampMilli) + " " + detail})
}
