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

// Book remembers the refusals of one kind of write.
type Book struct {
	// Consequence is logged with the first refusal.
	Consequence string

	mu        sync.Mutex
	refusedAt map[types.UID]time.Time
}

// Paused reports whether a write to the object has been refused too recently to try again.
func (b *Book) Paused(object client.Object, now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return now.Sub(b.refusedAt[object.GetUID()]) < Pause
}

// Refused reports whether the error is a refusal, and notes it if so.
func (b *Book) Refused(ctx context.Context, object client.Object, err error, now time.Time) bool {
	if !Is(err) {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.refusedAt == nil {
		b.refusedAt = map[types.UID]time.Time{}
		log.FromContext(ctx).Error(err, b.Consequence)
	}
	maps.DeleteFunc(b.refusedAt, func(_ types.UID, at time.Time) bool { return now.Sub(at) >= Pause })
	b.refusedAt[object.GetUID()] = now
	return true
}

// Is reports whether the error is a refusal. By default an admission policy answers Invalid, and a webhook BadRequest.
func Is(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}
