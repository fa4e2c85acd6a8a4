package removal

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
)

// SaveTurns writes the turns of the last decision on those of the NodePools that have another record, so that they
// outlast a restart.
func (t *Tracker) SaveTurns(ctx context.Context, writer client.Writer, pools []*v1.NodePool) (err error) {
	t.saving.Lock()
	defer t.saving.Unlock()
	t.deciding.Lock()
	turns := t.turns
	t.deciding.Unlock()
	for _, pool := range pools {
		turn, decided := turns[pool.UID]
		if patch := marks.TurnPatch(pool, turn); decided && patch != nil {
			if failure := writer.Patch(ctx, pool.DeepCopy(), client.RawPatch(types.MergePatchType, patch)); client.IgnoreNotFound(failure) != nil {
				err = errors.Join(err, fmt.Errorf("writing %s on nodepool %s, %w", marks.RolloutAnnotationKey, pool.Name, failure))
			}
		}
	}
	return err
}
