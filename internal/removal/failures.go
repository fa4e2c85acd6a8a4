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
	errors map[string]launchError
}

type failure struct {
	decide.Failure
	backOff time.Duration
	// generation is the NodePool's. An edit may have mended the cause, so it ends the back-off.
	generation int64
}

type launchError struct {
	text   string
	seenAt time.Time
}

func newFailures() failures {
	return failures{byPool: map[decide.PoolMethod]failure{}, errors: map[string]launchError{}}
}

func (f failures) launchFailed(claimName, text string, now time.Time) {
	f.errors[claimName] = launchError{text: lo.Ellipsis(text, maxErrorLength), seenAt: now}
}

func (f failures) errorOf(r *removal) string {
	for _, name := range r.replacements {
		if failed, found := f.errors[name]; found {
			return failed.text
		}
	}
	return ""
}

// underWay reports an error as soon as it shows: core goes on retrying a launch for minutes before it gives up.
func (f failures) underWay(r *removal, inv *inventory.Inventory) {
	if text, pool := f.errorOf(r), inv.Pools[r.Pool]; text != "" && pool != nil && r.state == preparing {
		known := f.byPool[r.PoolMethod]
		known.Error, known.NextTry, known.generation = text, lo.Latest(known.NextTry, inv.Now), pool.Generation
		f.byPool[r.PoolMethod] = known
	}
}

func (f failures) abandoned(r *removal, inv *inventory.Inventory) {
	pool := inv.Pools[r.Pool]
	// After an edit, the next launch may well succeed.
	edited := pool == nil || pool.Generation != r.generation
	if edited || len(r.replacements) == 0 || r.state == committed || r.calledOff {
		return
	}
	known := f.byPool[r.PoolMethod]
	// The removals of one turn fail together, and count as one failure.
	if !inv.Now.Before(known.NextTry) {
		known.backOff = lo.Clamp(2*known.backOff, firstBackOff, longestBackOff)
		known.NextTry, known.Error = inv.Now.Add(known.backOff), ""
	}
	known.Error, known.generation = cmp.Or(f.errorOf(r), known.Error), pool.Generation
	f.byPool[r.PoolMethod] = known
}

// succeeded ends the back-off, unless the removal needed no launch and so proves nothing.
func (f failures) succeeded(r *removal) {
	if len(r.replacements) > 0 {
		delete(f.byPool, r.PoolMethod)
	}
}

// current forgets what is out of date, and returns the rest.
func (f failures) current(inv *inventory.Inventory) map[decide.PoolMethod]decide.Failure {
	maps.DeleteFunc(f.errors, func(_ string, failed launchError) bool { return inv.Now.Sub(failed.seenAt) > errorLife })
	maps.DeleteFunc(f.byPool, func(key decide.PoolMethod, known failure) bool {
		pool := inv.Pools[key.Pool]
		return pool == nil || pool.Generation != known.generation || inv.Now.Sub(known.NextTry) > failureLife
	})
	return lo.MapValues(f.byPool, func(known failure, _ decide.PoolMethod) decide.Failure { return known.Failure })
}
