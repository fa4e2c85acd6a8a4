package companion

import (
	"context"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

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

// concerns reports whether a notice on the object is the companion's to give. A notice says that a key needs the
// extension, so while one runs, the object must be known to be another provider's. A pod is that only once it is bound.
func (r *role) concerns(ctx context.Context, cache client.Reader, object client.Object) bool {
	if !r.await(ctx) {
		return false
	}
	if len(r.current.Load().ceded) == 0 {
		return true
	}
	concernsOwner := func(name string, owner client.Object) bool {
		return cache.Get(ctx, client.ObjectKey{Name: name}, owner, client.UnsafeDisableDeepCopy) == nil && r.concerns(ctx, cache, owner)
	}
	switch object := object.(type) {
	case *v1.NodePool:
		return r.Has(object.Spec.Template.Spec.NodeClassRef.GroupKind())
	case *v1.NodeClaim:
		return r.Has(object.Spec.NodeClassRef.GroupKind())
	case *corev1.Node:
		return concernsOwner(object.Labels[v1.NodePoolLabelKey], &v1.NodePool{})
	case *corev1.Pod:
		return concernsOwner(object.Spec.NodeName, &corev1.Node{})
	default:
		return false
	}
}
