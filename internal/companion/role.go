package companion

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/karpenter/pkg/events"
)

// role says whether the companion is in charge, or stands down because the extension runs.
type role struct {
	standingDown atomic.Bool
	// known is closed once the extension has been looked for.
	known     chan struct{}
	markKnown func()
}

func newRole() *role {
	known := make(chan struct{})
	return &role{known: known, markKnown: sync.OnceFunc(func() { close(known) })}
}

func (r *role) set(inCharge bool) {
	r.standingDown.Store(!inCharge)
	r.markKnown()
}

// await waits until the role is known, and reports whether the companion is in charge.
func (r *role) await(ctx context.Context) bool {
	select {
	case <-r.known:
		return !r.standingDown.Load()
	case <-ctx.Done():
		return false
	}
}

// Has implements fetch.NodeClasses. The companion serves every provider's nodes, or none.
func (r *role) Has(schema.GroupKind) bool { return !r.standingDown.Load() }

// recorder drops the events of a companion that stands down.
func (r *role) recorder(ctx context.Context, inner events.Recorder) events.Recorder {
	return publishFunc(func(all ...events.Event) {
		if r.await(ctx) {
			inner.Publish(all...)
		}
	})
}

type publishFunc func(...events.Event)

func (f publishFunc) Publish(all ...events.Event) { f(all...) }
