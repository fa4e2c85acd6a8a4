package model

import (
	"fmt"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	"github.com/karpenter-scaledown/scaledown/test/fixture"
)

// Happening is a kind of step in a run.
type Happening string

// The faults, and what users do to get in the way.
const (
	CacheStalled     Happening = "cache stalled"
	LaunchFailed     Happening = "launch failed"
	LaunchRefused    Happening = "launch refused"
	CommandTimedOut  Happening = "command timed out"
	RecordRefused    Happening = "record refused"
	RecordLost       Happening = "record timed out, and did not land"
	RecordLanded     Happening = "record timed out, but landed"
	RecordConflicted Happening = "record conflicted"
	RecordDeleted    Happening = "record deleted"
	DeleteRefused    Happening = "delete refused"
	DeleteLost       Happening = "delete timed out, and did not land"
	DeleteLanded     Happening = "delete timed out, but landed"
	ClosureWiped     Happening = "closure wiped"
	Crashed          Happening = "controller crashed"
	ProtectedInWait  Happening = "protected while its removal waits"
	RequestTakenBack Happening = "request taken back"
	MarkedForRemoval Happening = "marked for removal"
	DeletedByUser    Happening = "deleted by a user"
)

// The steps that put a promise to the test.
const (
	JobOverdue        Happening = "job evicted after its deadline"
	GroupCommitted    Happening = "group committed"
	FinishedLater     Happening = "deleted for an earlier controller's commit"
	MarkedChosen      Happening = "marked node chosen"
	CapReached        Happening = "cap reached"
	BudgetReached     Happening = "budget reached"
	BeganAfterPause   Happening = "began after another domain's pause"
	RateReached       Happening = "rate reached"
	HurriedPastWindow Happening = "replaced now, outside the window"
	WentBack          Happening = "bad machine chosen on the way back"
	DeadlinePaused    Happening = "deadline passed in a pause"
	ExpiryPaused      Happening = "expiry put off by a pause"
	Succeeded         Happening = "pod evicted beside its successor"
	SurgeUndone       Happening = "surge undone"
	RecordPruned      Happening = "record pruned"
)

// StoredAs is the write of a record in that phase.
func StoredAs(phase v1alpha1.Phase) Happening { return "stored as " + Happening(phase) }

// TakenAs is the delete of a NodeClaim for that cause.
func TakenAs(cause decide.Cause) Happening { return "taken as " + Happening(cause) }

// Line is one step of a run.
type Line struct {
	At   time.Duration
	What Happening
	// About names the objects. Each name begins with that of its pool. It is empty for what concerns all.
	About string
}

func (l Line) happening() Happening { return l.What }

func (l Line) String() string { return fmt.Sprintf("%8s  %s  %s", l.At, l.What, l.About) }

// Failure is a broken promise.
type Failure struct {
	Seed    uint64
	Promise Promise
	Detail  string
	// Trace has the last steps that concern the pool, up to the last mention of the object at fault.
	Trace []Line
}

func (f *Failure) Error() string {
	lines := lo.Map(f.Trace, func(l Line, _ int) string { return l.String() })
	return fmt.Sprintf("MODEL_SEED=%d breaks the promise that %s: %s\n%s", f.Seed, f.Promise, f.Detail, strings.Join(lines, "\n"))
}

const traceLength = 40

func (w *world) note(what Happening, about ...string) {
	w.trace = append(w.trace, Line{At: w.now.Sub(fixture.Now), What: what, About: strings.Join(about, " ")})
}

// fail notes the first broken promise. The subject is the name of a pool, a machine or a record.
func (w *world) fail(promise Promise, subject, format string, args ...any) {
	if w.failure != nil {
		return
	}
	pool, _, _ := strings.Cut(subject, "-")
	_, last, _ := lo.FindLastIndexOf(w.trace, func(l Line) bool { return strings.Contains(l.About, subject) })
	lines := lo.Filter(lo.Slice(w.trace, 0, last+traceLength/2), func(l Line, _ int) bool {
		return l.About == "" || strings.HasPrefix(l.About, pool)
	})
	w.failure = &Failure{
		Seed: w.seed, Promise: promise, Trace: lo.Subset(lines, -traceLength, traceLength),
		Detail: fmt.Sprintf("at %s, %s %s", w.now.Sub(fixture.Now), subject, fmt.Sprintf(format, args...)),
	}
}
