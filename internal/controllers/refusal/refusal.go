// Package refusal lets a controller go on quietly where the cluster does not let it write an object. Managed services
// can refuse writes to Nodes whatever the rights.
package refusal

import (
	"context"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Pause is how long an object is left alone after a refusal. The right may be granted while we run.
const Pause = time.Minute

// Pauses remembers which objects have refused one kind of write.
type Pauses struct {
	// Consequence is logged with the first refusal.
	Consequence string

	mu        sync.Mutex
	refusedAt map[types.UID]time.Time
}

// Paused reports whether a write to the object has been refused too recently to try again.
func (p *Pauses) Paused(object client.Object, now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return now.Sub(p.refusedAt[object.GetUID()]) < Pause
}

// Refused reports whether the error is a refusal, and notes it if so.
func (p *Pauses) Refused(ctx context.Context, object client.Object, err error, now time.Time) bool {
	if !Is(err) {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refusedAt == nil {
		p.refusedAt = map[types.UID]time.Time{}
		log.FromContext(ctx).Error(err, p.Consequence)
	}
	maps.DeleteFunc(p.refusedAt, func(_ types.UID, at time.Time) bool { return now.Sub(at) >= Pause })
	p.refusedAt[object.GetUID()] = now
	return true
}

// Is reports whether the error is a refusal. By default an admission policy answers Invalid, and a webhook BadRequest.
func Is(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}
