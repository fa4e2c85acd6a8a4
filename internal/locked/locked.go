// Package locked makes writes that fail if another write to the object comes first.
package locked

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const maxConflicts = 10

// Patch is a patch of the changes that are about to be made to the object, which fails if another write comes first.
func Patch(object client.Object) client.Patch {
	return client.MergeFromWithOptions(object.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
}

// Retry is not client-go's, which returns nil for a write that was cancelled or timed out.
func Retry(write func() error) (err error) {
	for range maxConflicts {
		if err = write(); !apierrors.IsConflict(err) {
			break
		}
	}
	return err
}
