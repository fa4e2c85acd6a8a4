package removal

import (
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
)

const (
	// longestHold leaves the nodes that a hold has kept time for core's validation, so that they go within 5 minutes.
	longestHold = 4 * time.Minute
	// othersTurn is how long a limit is held for no group after that. It is per limit and not per group, or two
	// groups could take turns and keep all other nodes for ever.
	othersTurn = 4 * time.Minute
)

// holds times the holds on each limit. A pool's clock also runs while the cap is held for one of its groups, so that a
// group which lacks both gets longestHold in all.
type holds map[decide.Limit]*holdClock

type holdClock struct {
	// held adds up the time for which other units have been kept since a group last got its room.
	held time.Duration
	// keeping means that some were kept at the last decision, which was at seenAt.
	keeping bool
	seenAt  time.Time
	// group is one NodeClaim of the group that room was last held for.
	group types.UID
	// pausedUntil is the end of the others' turn.
	pausedUntil time.Time
}

// allow brings the limit's clock up to date, and reports whether there is time left on it.
func (h holds) allow(limit decide.Limit, now time.Time) bool {
	c := h[limit]
	if c == nil {
		return true
	}
	if c.keeping {
		c.held, c.seenAt = c.held+now.Sub(c.seenAt), now
	}
	if c.held >= longestHold {
		*c = holdClock{pausedUntil: now.Add(othersTurn), seenAt: now}
	}
	return !now.Before(c.pausedUntil)
}

// note takes the holds of a decision. One that keeps nobody costs no time.
func (h holds) note(decided []*decide.Reservation, now time.Time) {
	for limit, c := range h {
		if c.keeping = false; now.Sub(c.seenAt) > othersTurn {
			delete(h, limit)
		}
	}
	for _, hold := range decided {
		if hold.Keeps == 0 {
			continue
		}
		member := hold.Group[0]
		for _, limit := range []decide.Limit{hold.Limit, {Pool: member.Pool.Name}} {
			h[limit] = &holdClock{held: lo.FromPtr(h[limit]).held, keeping: true, seenAt: now, group: member.Claim.UID}
		}
	}
}

// served starts the clock afresh once the group that room was held for has got it.
func (h holds) served(claims []types.UID) {
	maps.DeleteFunc(h, func(_ decide.Limit, c *holdClock) bool { return slices.Contains(claims, c.group) })
}
