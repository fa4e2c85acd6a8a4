// Package groups makes a group's removal all or nothing. The decision is one write to the NodePool, made before the
// first delete; from then on the controller here finishes the removal, whatever becomes of the one that began it.
package groups

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Commit records that the NodeClaims are going. It fails with a conflict unless the pool is as the API server has it,
// and otherwise brings it up to date.
func Commit(ctx context.Context, writer client.Writer, nodePool *v1.NodePool, claims []types.UID) error {
	return record(ctx, writer, nodePool, marks.UIDs(nodePool, apis.RemovingAnnotationKey).Insert(claims...))
}

func record(ctx context.Context, writer client.Writer, nodePool *v1.NodePool, uids sets.Set[types.UID]) error {
	if uids.Equal(marks.UIDs(nodePool, apis.RemovingAnnotationKey)) {
		return nil
	}
	before := nodePool.DeepCopy()
	marks.SetUIDs(nodePool, apis.RemovingAnnotationKey, uids)
	if err := writer.Patch(ctx, nodePool, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("writing %s on nodepool %s, %w", apis.RemovingAnnotationKey, nodePool.Name, err)
	}
	return nil
}
