package records

import (
	"context"
	"slices"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/karpenter-scaledown/scaledown/internal/removal"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// prunesPerPass keeps a shorter --keep-removals from delaying the writes of the removals that are under way.
const prunesPerPass = 200

func (w *Writer) prune(ctx context.Context, expired []string) {
	expired = lo.Slice(expired, 0, prunesPerPass)
	errs := slices.Repeat([]error{context.Canceled}, len(expired))
	workqueue.ParallelizeUntil(ctx, parallelWrites, len(expired), func(i int) {
		errs[i] = client.IgnoreNotFound(w.cache.Delete(ctx, &v1alpha1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Name: expired[i]}}))
	})
	if failures := lo.Compact(errs); len(failures) > 0 {
		log.FromContext(ctx).Error(failures[0], "failed pruning NodeRemovals", "count", len(failures))
	}
	if len(expired) > 0 {
		deleted, refused := lo.FilterReject(expired, func(_ string, i int) bool { return errs[i] == nil })
		w.engine.Report(removal.Pruned{Deleted: deleted, Refused: refused})
	}
}

// findLost tells the engine of the needed records that somebody has deleted, and reports whether there are any.
func (w *Writer) findLost(ctx context.Context, needed []string) bool {
	if len(needed) == 0 || w.clock.Since(w.checkedAt) < checkPeriod {
		return false
	}
	w.checkedAt = w.clock.Now()
	stored := &metav1.PartialObjectMetadataList{}
	stored.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("NodeRemovalList"))
	if err := w.live.List(ctx, stored, client.HasLabels{v1alpha1.InUseLabelKey}); err != nil {
		log.FromContext(ctx).Error(err, "failed looking for deleted NodeRemovals")
		return false
	}
	lost := lo.Without(needed, lo.Map(stored.Items, func(item metav1.PartialObjectMetadata, _ int) string { return item.Name })...)
	w.engine.Report(removal.Lost{Names: lost})
	return len(lost) > 0
}
