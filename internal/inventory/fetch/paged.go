package fetch

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Paged returns a reader that asks the API server for each list in pages of the usual size.
func Paged(live client.Reader) Pages { return Pages{Reader: live, Size: 500} }

// Pages is a reader that asks the API server for each list in pages.
type Pages struct {
	client.Reader
	// Size is the number of objects in a page. Zero reads each list in one piece.
	Size int64
	// Trim, if set, may drop what the caller has no use for from each object, before the later pages pile up.
	Trim func(client.Object)
}

// List implements client.Reader.
func (p Pages) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	var items []runtime.Object
	if err := p.each(ctx, list, opts, func(item runtime.Object) error {
		items = append(items, item)
		return nil
	}); err != nil {
		return err
	}
	return meta.SetList(list, items)
}

func (p Pages) each(ctx context.Context, empty client.ObjectList, opts []client.ListOption, take func(runtime.Object) error) error {
	pages := pager.New(func(ctx context.Context, position metav1.ListOptions) (runtime.Object, error) {
		page := empty.DeepCopyObject().(client.ObjectList)
		return page, p.Reader.List(ctx, page, append(slices.Clip(opts), client.Limit(position.Limit), client.Continue(position.Continue))...)
	})
	pages.PageSize, pages.PageBufferSize = p.Size, 1
	return pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		if p.Trim != nil {
			p.Trim(item.(client.Object))
		}
		return take(item)
	})
}

// Items lists the objects of one kind, whose type is T. An error calls them what. From Pages it takes each object where
// its page has it, since joining the pages into one list would hold every object twice.
func Items[T client.Object](ctx context.Context, reader client.Reader, what string, empty client.ObjectList, opts ...client.ListOption) ([]T, error) {
	var items []T
	take := func(item runtime.Object) error {
		items = append(items, item.(T))
		return nil
	}
	if pages, ok := reader.(Pages); ok {
		if err := pages.each(ctx, empty, opts, take); err != nil {
			return nil, fmt.Errorf("listing %s, %w", what, err)
		}
		return items, nil
	}
	if err := list(ctx, reader, what, empty, opts...); err != nil {
		return nil, err
	}
	items = make([]T, 0, meta.LenList(empty))
	err := meta.EachListItem(empty, take)
	return items, err
}
