package companion

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
)

// share says what the companion leaves to the extension. The zero value leaves nothing.
type share struct {
	// ceded are the NodeClass kinds for which an extension runs.
	ceded sets.Set[schema.GroupKind]
	// standingDown is set where that leaves the companion no NodePool.
	standingDown bool
}

func (s share) equal(other share) bool {
	return s.standingDown == other.standingDown && s.ceded.Equal(other.ceded)
}

// role says which nodes the companion is in charge of. Until the Leases have been read, that is all of them.
type role struct {
	current atomic.Pointer[share]
	// known is closed once the extension has been looked for.
	known     chan struct{}
	markKnown func()
}

func newRole() *role {
	known := make(chan struct{})
	r := &role{known: known, markKnown: sync.OnceFunc(func() { close(known) })}
	r.current.Store(&share{})
	return r
}

// set returns the share that it replaces.
func (r *role) set(now share) share {
	defer r.markKnown()
	before := r.current.Load()
	if !before.equal(now) {
		r.current.Store(&now)
	}
	return *before
}

func (r *role) standingDown() bool { return r.current.Load().standingDown }

// await waits until the role is known, and reports whether the companion is in charge of anything.
func (r *role) await(ctx context.Context) bool {
	select {
	case <-r.known:
		return !r.standingDown()
	case <-ctx.Done():
		return false
	}
}

// Has implements fetch.NodeClasses. The companion serves the nodes of every provider for which no extension runs.
func (r *role) Has(kind schema.GroupKind) bool { return r.current.Load().Has(kind) }

// Has implements fetch.NodeClasses for one moment.
func (s *share) Has(kind schema.GroupKind) bool { return !s.standingDown && !s.ceded.Has(kind) }

// Kinds implements engine.Role.
func (r *role) Kinds(ctx context.Context) fetch.NodeClasses {
	r.await(ctx)
	return r.current.Load()
}

// recorder drops the companion's notices while any extension runs. A notice says that a key needs the extension, and
// that of a pod cannot tell whose node the pod will get.
func (r *role) recorder(ctx context.Context, inner events.Recorder) events.Recorder {
	return publishFunc(func(all ...events.Event) {
		if r.await(ctx) && len(r.current.Load().ceded) == 0 {
			inner.Publish(all...)
		}
	})
}

type publishFunc func(...events.Event)

func (f publishFunc) Publish(all ...events.Event) { f(all...) }
