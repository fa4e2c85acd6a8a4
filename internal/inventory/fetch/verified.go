package fetch

import (
	"context"

	"github.com/awslabs/operatorpkg/object"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Verified returns a reader whose lists are as fresh as the API server's, and cheaper. It lists only metadata there,
// and answers with the cache's objects where none of them is older.
func Verified(cache, live client.Reader) client.Reader { return verified{Reader: live, cache: cache} }

type verified struct {
	client.Reader
	cache client.Reader
}

func (v verified) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	stored := &metav1.PartialObjectMetadataList{}
	stored.SetGroupVersionKind(object.GVK(list))
	if err := v.Reader.List(ctx, stored, opts...); err != nil {
		return err
	}
	cached := list.DeepCopyObject().(client.ObjectList)
	if err := v.cache.List(ctx, cached, opts...); err != nil {
		return err
	}
	known := make(map[types.UID]client.Object, len(stored.Items))
	if err := meta.EachListItem(cached, func(item runtime.Object) error {
		known[item.(client.Object).GetUID()] = item.(client.Object)
		return nil
	}); err != nil {
		return err
	}
	items := make([]runtime.Object, len(stored.Items))
	for i := range stored.Items {
		item, ok := known[stored.Items[i].UID]
		if !ok || older(item, &stored.Items[i]) {
			return v.Reader.List(ctx, list, opts...)
		}
		items[i] = item
	}
	return meta.SetList(list, items)
}

func older(a, b metav1.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return err != nil || order < 0
}
