package disruption

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

const (
	firstRest   = time.Minute
	longestRest = 10 * time.Minute
)

// failures notices pools whose drift commands come to nothing, as when their replacements cannot launch. A high
// priority would put such a pool first in every pass, and no other would get a turn.
type failures struct {
	attempted sets.Set[types.UID]
	rests     map[string]rest
}

type rest struct {
	length time.Duration
	until  time.Time
}

func (f *failures) attempt(claims []types.UID) { f.attempted = f.attempted.Union(sets.New(claims...)) }

// resting returns the pools that should let others go first.
func (f *failures) resting(inv *inventory.Inventory) sets.Set[string] {
	underWay, rests := sets.New[types.UID](), map[string]rest{}
	drifting, inPlay := 0, false
	for name, pool := range inv.Pools {
		r, drifted := f.rests[name], false
		for _, n := range pool.Nodes {
			drifted = drifted || n.Drifted() && !n.Leaving()
			switch {
			case !f.attempted.Has(n.Claim.UID):
			case n.Deleting:
				r = rest{}
			case n.Leaving():
				underWay.Insert(n.Claim.UID)
			case !inv.Now.Before(r.until):
				r.length = min(max(2*r.length, firstRest), longestRest)
				r.until = inv.Now.Add(r.length)
			}
		}
		if rests[name] = r; drifted {
			drifting++
		}
		inPlay = inPlay || keyed(pool)
	}
	f.attempted, f.rests = underWay, rests
	resting := sets.New[string]()
	for name, r := range rests {
		// Under a cap, every attempt takes room from all methods, and a group's launches machines only to terminate them.
		// Without those or keys, the retry is stock's.
		if (inv.Cap > 0 || inv.Pools[name].Keys.Grouped() || inPlay && drifting > 1) && inv.Now.Before(r.until) {
			resting.Insert(name)
		}
	}
	return resting
}
