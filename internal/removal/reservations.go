package removal

import (
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
)

const (
	// longestReservation leaves the nodes that it has kept time for core's validation, so that they go within 5 minutes.
	longestReservation = 4 * time.Minute
	// othersTime is how long a limit is reserved for no group after that. It is per limit and not per group, or two
	// groups could follow each other and keep all other nodes for ever.
	othersTime = 4 * time.Minute
)

// reservations times the room that is kept for groups under each limit. A pool's clock also runs while the cap is
// reserved for one of its groups, so that a group which lacks both gets longestReservation in all.
type reservations map[decide.Limit]*reservationClock

type reservationClock struct {
	// used adds up the time for which other units have been kept since a group last got its room.
	used time.Duration
	// keeping means that some were kept at the last decision, which was at seenAt.
	keeping bool
	seenAt  time.Time
	// group is one NodeClaim of the group that room was last reserved for.
	group types.UID
	// pausedUntil is the end of the others' time.
	pausedUntil time.Time
}

// outOfTime brings the clocks up to date, and returns the limits that may not be reserved now.
func (r reservations) outOfTime(now time.Time) sets.Set[decide.Limit] {
	out := sets.New[decide.Limit]()
	for limit, c := range r {
		if c.keeping {
			c.used, c.seenAt = c.used+now.Sub(c.seenAt), now
		}
		if c.used >= longestReservation {
			*c = reservationClock{pausedUntil: now.Add(othersTime), seenAt: now}
		}
		if now.Before(c.pausedUntil) {
			out.Insert(limit)
		}
	}
	return out
}

// note takes the reservations of a decision. One that keeps nobody costs no time.
func (r reservations) note(decided []*decide.Reservation, now time.Time) {
	for limit, c := range r {
		c.keeping = false
		if now.Sub(c.seenAt) > othersTime {
			delete(r, limit)
		}
	}
	for _, reservation := range decided {
		if reservation.Keeps == 0 {
			continue
		}
		member := reservation.Group[0]
		for _, limit := range []decide.Limit{reservation.Limit, {Pool: member.Pool.Name}} {
			r[limit] = &reservationClock{used: lo.FromPtr(r[limit]).used, keeping: true, seenAt: now, group: member.Claim.UID}
		}
	}
}

// served starts the clock afresh once the group that room was reserved for has got it.
func (r reservations) served(claims []types.UID) {
	maps.DeleteFunc(r, func(_ decide.Limit, c *reservationClock) bool { return slices.Contains(claims, c.group) })
}
