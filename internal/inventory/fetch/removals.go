package fetch

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// Removals reads all NodeRemovals from the API server. It logs and leaves out one that cannot be decoded, which in a typed
// list would take all the others with it.
func Removals(ctx context.Context, live client.Reader) ([]*v1alpha1.NodeRemoval, error) {
	empty := &unstructured.UnstructuredList{}
	empty.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("NodeRemovalList"))
	items, err := Items[*unstructured.Unstructured](ctx, live, "noderemovals", empty)
	if err != nil {
		return nil, err
	}
	var records []*v1alpha1.NodeRemoval
	for _, item := range items {
		record := &v1alpha1.NodeRemoval{}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, record); err != nil {
			log.FromContext(ctx).Error(err, "ignoring a NodeRemoval that cannot be read; delete it", "NodeRemoval", item.GetName())
			continue
		}
		records = append(records, record)
	}
	return records, nil
}
