package scenario

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// listInPages fills an empty list as reader.List would, with no request for more than the pager's 500 objects.
func listInPages(ctx context.Context, reader client.Reader, list client.ObjectList, options ...client.ListOption) error {
	var items []runtime.Object
	err := pager.New(func(ctx context.Context, next metav1.ListOptions) (runtime.Object, error) {
		page := list.DeepCopyObject().(client.ObjectList)
		return page, reader.List(ctx, page, append([]client.ListOption{client.Limit(next.Limit), client.Continue(next.Continue)}, options...)...)
	}).EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		items = append(items, item)
		return nil
	})
	if err != nil {
		return err
	}
	return meta.SetList(list, items)
}
