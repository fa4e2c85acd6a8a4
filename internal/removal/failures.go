package removal

import (
	"cmp"
	"maps"
	"time"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

const (
	// A pool's back-off doubles with each failure.
	firstBackOff, longestBackOff = time.Minute, 10 * time.Minute
	// failureLife is how long a failure is remembered after its back-off, if nothing is tried again.
	failureLife = 15 * time.Minute
	// errorLife outlasts the time that core takes to notice that a replacement has gone.
	errorLife      = 2 * time.Minute
	maxErrorLength = 300
)

// failures remembers the pools whose replacements come to nothing.
type failures struct {
	byPool map[decide.PoolMethod]failure
	// errors is keyed by the name of the NodeClaim that did not launch.
	errors recent[string, string]
}

type failure struct {
	decide.Failure
	backOff time.Duration
	// generation is the NodePool's. An edit may have mended the cause, so it ends the back-off.
	generation int64
}

func newFailures() failures {
	return failures{byPool: map[decide.PoolMethod]failure{}, errors: recent[string, string]{}}
}

// LaunchFailed gives the error of the NodeClaim of that name, which core deletes at once if the cloud has no capacity.
type LaunchFailed struct{ Claim, Error string }

func (f LaunchFailed) applyTo(l *Ledger, now time.Time) { l.failures.note(f.Claim, f.Error, now) }

func (f failures) note(claim, text string, now time.Time) {
	f.errors.put(claim, lo.Ellipsis(text, maxErrorLength), now)
}

// follow notes the errors of the launches that core is still retrying.
func (f failures) follow(inv *inventory.Inventory) {
	for _, n := range inv.Nodes {
		if text := n.LaunchError(); text != "" {
			f.note(n.Claim.Name, text, inv.Now)
		}
	}
}

func (f failures) errorOf(e *entry) string {
	for _, name := range e.awaited() {
		if failed, found := f.errors[name]; found {
			return failed.value
		}
	}
	return lo.Ellipsis(e.refusedLaunch, maxErrorLength)
}

func (e *entry) poolMethod() decide.PoolMethod {
	return decide.PoolMethod{Pool: e.Record.Spec.NodePool, Method: e.Method}
}

// underWay reports an error as soon as it shows: core goes on retrying a launch for minutes before it gives up.
func (f failures) underWay(e *entry, inv *inventory.Inventory) {
	if text, pool := f.errorOf(e), inv.Pools[e.Record.Spec.NodePool]; text != "" && pool != nil && e.Started() {
		known := f.byPool[e.poolMethod()]
		known.Error, known.NextTry, known.generation = text, lo.Latest(known.NextTry, inv.Now), pool.Generation
		f.byPool[e.poolMethod()] = known
	}
}

// abandoned starts the back-off of the entry's pool, or lengthens it.
func (f failures) abandoned(e *entry, pool *inventory.Pool, now time.Time) {
	// After an edit, the next launch may well succeed.
	if pool == nil || pool.Generation != e.generation {
		return
	}
	known := f.byPool[e.poolMethod()]
	// The removals that a method starts together also fail together, and count as one failure.
	if !now.Before(known.NextTry) {
		known.backOff = lo.Clamp(2*known.backOff, firstBackOff, longestBackOff)
		known.NextTry, known.Error = now.Add(known.backOff), ""
	}
	known.Error, known.generation = cmp.Or(f.errorOf(e), known.Error), pool.Generation
	f.byPool[e.poolMethod()] = known
}

// succeeded ends the back-off, unless the removal needed no launch and so proves nothing.
func (f failures) succeeded(e *entry) {
	if len(e.awaited()) > 0 {
		delete(f.byPool, e.poolMethod())
	}
}

// current forgets what is out of date, and returns the rest.
func (f failures) current(inv *inventory.Inventory) map[decide.PoolMethod]decide.Failure {
	f.errors.forget(errorLife, inv.Now)
	maps.DeleteFunc(f.byPool, func(key decide.PoolMethod, known failure) bool {
		pool := inv.Pools[key.Pool]
		return pool == nil || pool.Generation != known.generation || inv.Now.Sub(known.NextTry) > failureLife
	})
	return lo.MapValues(f.byPool, func(known failure, _ decide.PoolMethod) decide.Failure { return known.Failure })
}
