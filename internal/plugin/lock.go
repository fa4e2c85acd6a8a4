package plugin

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const maxConflicts = 10

// lockedPatch is a patch of the changes that are about to be made to the object, which fails if another write comes first.
func lockedPatch(object client.Object) client.Patch {
	return client.MergeFromWithOptions(object.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
}

// retryOnConflict is not client-go's, which returns nil for a write that was cancelled or timed out.
func retryOnConflict(write func() error) (err error) {
	for range maxConflicts {
		if err = write(); !apierrors.IsConflict(err) {
			break
		}
	}
	return err
}
