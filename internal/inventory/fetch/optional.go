package fetch

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// fillTimeout bounds a read's wait for the first list. The read then fails, and its caller tries again.
const fillTimeout = 10 * time.Second

// pageSize bounds the untrimmed objects that are in memory at once.
const pageSize = 250

// optionalKind is a kind that only one feature needs.
type optionalKind struct {
	resource schema.GroupVersionResource
	example  runtime.Object
	// namespace is empty for all.
	namespace string
	// selector is a field selector, or empty. Where absent is not nil, the objects of which it is true are left out too.
	selector string
	absent   func(runtime.Object) bool
	// trim may be nil.
	trim toolscache.TransformFunc
	// without is logged when the rights turn out to be missing, and says what follows from that.
	without string
	// onAccessChange, if set, is called when the rights go missing or come back.
	onAccessChange func()
}

// optionalInformer is an informer that knows when it lacks its rights. The manager's cache would wait for them, and
// then stop the program.
type optionalInformer struct {
	informer toolscache.SharedIndexInformer
	resource schema.GroupResource
	// refusal is set from a refused list or watch until the next watch that is allowed.
	refusal atomic.Pointer[error]
}

// addTo has the manager run an informer of the kind.
func (k optionalKind) addTo(m manager.Manager) (*optionalInformer, error) {
	api, err := apiutil.RESTClientForGVK(k.resource.GroupVersion().WithKind(""), false, false, m.GetConfig(), clientscheme.Codecs, m.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	if k.trim == nil {
		k.trim = func(object any) (any, error) { return object, nil }
	}
	if k.onAccessChange == nil {
		k.onAccessChange = func() {}
	}
	o := &optionalInformer{resource: k.resource.GroupResource()}
	plain := toolscache.NewFilteredListWatchFromClient(api, k.resource.Resource, k.namespace, func(options *metav1.ListOptions) {
		options.FieldSelector = k.selector
	})
	o.informer = toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return k.listInPages(ctx, plain, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			watcher, err := plain.WatchWithContext(ctx, options)
			if err == nil && k.absent != nil {
				watcher = watch.Filter(watcher, k.hideAbsent)
			}
			if err == nil && o.refusal.Swap(nil) != nil {
				m.GetLogger().Info("got the rights to list and watch", "resource", o.resource.String())
				k.onAccessChange()
			}
			return watcher, err
		},
	}, k.example, 0, nil)
	// Both fail only on an informer that has started.
	lo.Must0(o.informer.SetTransform(k.trim))
	lo.Must0(o.informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *toolscache.Reflector, err error) {
		if !isRefusal(err) {
			toolscache.DefaultWatchErrorHandler(ctx, r, err)
		} else if o.refusal.Swap(&err) == nil {
			m.GetLogger().Error(err, k.without+" until the rights to list and watch are granted", "resource", o.resource.String())
			k.onAccessChange()
		}
	}))
	return o, m.Add(o)
}

// isRefusal is true of a missing right, and of a kind whose CRD has been deleted.
func isRefusal(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) }

// listInPages trims each page as it comes. The informer would ask for all in one answer, and trim that afterwards.
func (k optionalKind) listInPages(ctx context.Context, plain *toolscache.ListWatch, options metav1.ListOptions) (runtime.Object, error) {
	options.Limit, options.ResourceVersion, options.ResourceVersionMatch = pageSize, "", ""
	page, err := plain.ListWithContext(ctx, options)
	if err != nil {
		return nil, err
	}
	items, err := meta.ExtractListWithAlloc(page)
	if err != nil {
		return nil, err
	}
	items = slices.DeleteFunc(items, func(item runtime.Object) bool { return k.absent != nil && k.absent(item) })
	for _, item := range items {
		if _, err := k.trim(item); err != nil {
			return nil, err
		}
	}
	return page, meta.SetList(page, items)
}

func (k optionalKind) hideAbsent(e watch.Event) (_ watch.Event, keep bool) {
	if e.Type != watch.Added && e.Type != watch.Modified || !k.absent(e.Object) {
		return e, true
	}
	return watch.Event{Type: watch.Deleted, Object: e.Object}, e.Type == watch.Modified
}

// Start implements manager.Runnable.
func (o *optionalInformer) Start(ctx context.Context) error {
	o.informer.RunWithContext(ctx)
	return nil
}

// NeedLeaderElection is false, so that a standby is ready when it takes over.
func (*optionalInformer) NeedLeaderElection() bool { return false }

// store returns the informer's objects, or the API server's refusal for as long as that lasts. A first list that is
// merely slow must not pass for a refusal, so it waits for that.
func (o *optionalInformer) store(ctx context.Context) (toolscache.Store, error) {
	if err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, fillTimeout, true, func(context.Context) (bool, error) {
		if refusal := o.refusal.Load(); refusal != nil {
			return false, *refusal
		}
		return o.informer.HasSynced(), nil
	}); err != nil {
		return nil, fmt.Errorf("waiting for the list of %s, %w", o.resource, err)
	}
	return o.informer.GetStore(), nil
}
