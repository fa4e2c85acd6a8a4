package removal

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
)

// RecordGroup commits a group: it writes on the NodePool that the NodeClaims are going. It fails with a conflict unless the pool is as the API server has it,
// and otherwise brings it up to date.
func RecordGroup(ctx context.Context, writer client.Writer, nodePool *v1.NodePool, claims []types.UID) error {
	return SetRecord(ctx, writer, nodePool, marks.UIDs(nodePool, marks.RemovingAnnotationKey).Insert(claims...))
}

// SetRecord replaces that list.
func SetRecord(ctx context.Context, writer client.Writer, nodePool *v1.NodePool, uids sets.Set[types.UID]) error {
	if uids.Equal(marks.UIDs(nodePool, marks.RemovingAnnotationKey)) {
		return nil
	}
	before := nodePool.DeepCopy()
	marks.SetUIDs(nodePool, marks.RemovingAnnotationKey, uids)
	if err := writer.Patch(ctx, nodePool, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("writing %s on nodepool %s, %w", marks.RemovingAnnotationKey, nodePool.Name, err)
	}
	return nil
}
