package fetch

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// fillTimeout bounds a read's wait for the first list. The read then fails, and its caller tries again.
const fillTimeout = 10 * time.Second

// optionalKind is a kind of the API group apps that only one feature needs.
type optionalKind struct {
	resource string
	example  runtime.Object
	trim     toolscache.TransformFunc
	// without is logged when the rights turn out to be missing, and says what follows from that.
	without string
}

// optionalInformer is an informer that knows when it lacks its rights. The manager's cache would wait for them, and
// then stop the program.
type optionalInformer struct {
	informer toolscache.SharedIndexInformer
	resource string
	// refusal is set from a refused list or watch until the next watch that is allowed.
	refusal atomic.Pointer[error]
}

// addTo has the manager run an informer of the kind.
func (k optionalKind) addTo(m manager.Manager) (*optionalInformer, error) {
	apps, err := appsv1client.NewForConfigAndClient(m.GetConfig(), m.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	o := &optionalInformer{resource: k.resource}
	plain := toolscache.NewFilteredListWatchFromClient(apps.RESTClient(), k.resource, metav1.NamespaceAll, func(*metav1.ListOptions) {})
	o.informer = toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		ListWithContextFunc: plain.ListWithContext,
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			watcher, err := plain.WatchWithContext(ctx, options)
			if err == nil && o.refusal.Swap(nil) != nil {
				m.GetLogger().Info("got the rights to list and watch", "resource", k.resource)
			}
			return watcher, err
		},
	}, k.example, 0, nil)
	// Both fail only on an informer that has started.
	lo.Must0(o.informer.SetTransform(k.trim))
	lo.Must0(o.informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *toolscache.Reflector, err error) {
		if !apierrors.IsForbidden(err) {
			toolscache.DefaultWatchErrorHandler(ctx, r, err)
		} else if o.refusal.Swap(&err) == nil {
			m.GetLogger().Error(err, k.without+" until the rights to list and watch are granted", "resource", k.resource)
		}
	}))
	return o, m.Add(o)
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
