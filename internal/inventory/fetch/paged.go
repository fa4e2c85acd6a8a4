package fetch

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Paged returns a reader that asks the API server for each list in pages.
func Paged(live client.Reader) client.Reader { return paged{Reader: live} }

type paged struct{ client.Reader }

func (p paged) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	pages := pager.New(func(ctx context.Context, position metav1.ListOptions) (runtime.Object, error) {
		page := list.DeepCopyObject().(client.ObjectList)
		return page, p.Reader.List(ctx, page, append(slices.Clip(opts), client.Limit(position.Limit), client.Continue(position.Continue))...)
	})
	pages.FullListIfExpired = false
	all, _, err := pages.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	items, err := meta.ExtractList(all)
	if err != nil {
		return err
	}
	return meta.SetList(list, items)
}
