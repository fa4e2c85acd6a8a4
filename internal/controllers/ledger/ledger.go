// Package ledger shares the cluster's cap between the controllers that remove nodes.
package ledger

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/fetch"
	"github.com/karpenter-scaledown/scaledown/internal/pack"
)

const (
	// expiry ends the reservation of a removal that failed and is no longer wanted.
	expiry = 2 * time.Minute
	// cacheLag ends it for a NodeClaim that the cache lacks, which is either gone or very new.
	cacheLag = 5 * time.Second
)

// Holder is a controller that makes reservations. Only it knows when they can be given back.
type Holder int

// The holders.
const (
	Static Holder = iota
	Disruption
)

type reservation struct {
	holder Holder
	claim  types.UID
}

// Ledger counts removals from the inventory, so it needs no memory across restarts. It holds only the removals that
// have been decided and that the cache does not show yet.
type Ledger struct {
	source   fetch.Source
	mu       sync.Mutex
	reserved map[reservation]time.Time
}

// New returns a Ledger for the source's cap.
func New(source fetch.Source) *Ledger {
	return &Ledger{source: source, reserved: map[reservation]time.Time{}}
}

// Reserve lets one caller at a time choose nodes within what is left of the cap.
func (l *Ledger) Reserve(ctx context.Context, holder Holder, choose func(pack.Room) []pack.Unit) ([]pack.Unit, error) {
	if l.source.Cap == 0 {
		return choose(pack.Unlimited), nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// Read under the lock: an older inventory could lack a removal whose reservation has since been dropped.
	inv, err := l.source.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	leaving := make(map[types.UID]bool, len(inv.Nodes))
	for _, n := range inv.Nodes {
		leaving[n.Claim.UID] = n.Leaving()
	}
	maps.DeleteFunc(l.reserved, func(r reservation, since time.Time) bool {
		seen, cached := leaving[r.claim]
		return seen || inv.Now.Sub(since) > lo.Ternary(cached, expiry, cacheLag)
	})
	room := pack.CapOf(inv)
	room.Free = max(0, room.Free-len(l.reserved))
	chosen := choose(room)
	for _, n := range pack.Nodes(chosen...) {
		l.reserved[reservation{holder, n.Claim.UID}] = inv.Now
	}
	return chosen, nil
}

// Room is a hint of whether choosing is worth it. It leaves out reservations, which may be the caller's own.
func (l *Ledger) Room(ctx context.Context) (pack.Room, error) {
	if l.source.Cap == 0 {
		return pack.Unlimited, nil
	}
	inv, err := l.source.Cluster(ctx)
	if err != nil {
		return pack.Room{}, err
	}
	return pack.CapOf(inv), nil
}

// Release gives back the holder's own reservations. It is for a caller that knows that the removals either show in the inventory or
// did not begin.
func (l *Ledger) Release(holder Holder, claims []types.UID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, claim := range claims {
		delete(l.reserved, reservation{holder, claim})
	}
}
