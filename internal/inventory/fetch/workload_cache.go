package fetch

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// fillTimeout bounds a read's wait for the first list. The read then fails, and its caller tries again.
const fillTimeout = 10 * time.Second

// WorkloadCache reads ReplicaSets and Deployments from informers of its own, and all else from the manager's cache.
// A provider's chart need not grant those two kinds, and the manager's cache would wait for them for ever. This one
// answers with the API server's refusal for as long as that lasts. What it returns must not be changed.
type WorkloadCache struct {
	client.Reader
	enabled                  bool
	replicaSets, deployments *optionalInformer
}

// NewWorkloadCache wraps the manager's cache. Unless it is enabled and registered, it only passes reads on.
func NewWorkloadCache(cache client.Reader, enabled bool) *WorkloadCache {
	return &WorkloadCache{Reader: cache, enabled: enabled}
}

// Register implements operatorpkg's controller.Controller.
func (c *WorkloadCache) Register(_ context.Context, m manager.Manager) error {
	if !c.enabled {
		return nil
	}
	apps, err := appsv1client.NewForConfigAndClient(m.GetConfig(), m.GetHTTPClient())
	if err != nil {
		return err
	}
	c.replicaSets = newOptionalInformer(apps.RESTClient(), "replicasets", &appsv1.ReplicaSet{})
	c.deployments = newOptionalInformer(apps.RESTClient(), "deployments", &appsv1.Deployment{})
	if err := m.Add(c.replicaSets); err != nil {
		return err
	}
	return m.Add(c.deployments)
}

// Get implements client.Reader.
func (c *WorkloadCache) Get(ctx context.Context, key client.ObjectKey, into client.Object, opts ...client.GetOption) error {
	if c.replicaSets != nil {
		switch into := into.(type) {
		case *appsv1.ReplicaSet:
			return getFrom(ctx, c.replicaSets, key, into)
		case *appsv1.Deployment:
			return getFrom(ctx, c.deployments, key, into)
		}
	}
	return c.Reader.Get(ctx, key, into, opts...)
}

// Forbidden names a resource that may not be read at present, such as "replicasets.apps". It is empty if there is none.
func (c *WorkloadCache) Forbidden() string {
	for _, o := range []*optionalInformer{c.replicaSets, c.deployments} {
		if o != nil && o.refusal.Load() != nil {
			return appsv1.Resource(o.resource).String()
		}
	}
	return ""
}

// optionalInformer is an informer that knows when it lacks its rights.
type optionalInformer struct {
	informer toolscache.SharedIndexInformer
	resource string
	// refusal is set from a refused list or watch until the next watch that is allowed.
	refusal atomic.Pointer[error]
}

func newOptionalInformer(apps rest.Interface, resource string, example runtime.Object) *optionalInformer {
	o := &optionalInformer{resource: resource}
	plain := toolscache.NewFilteredListWatchFromClient(apps, resource, metav1.NamespaceAll, func(*metav1.ListOptions) {})
	o.informer = toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		ListWithContextFunc: plain.ListWithContext,
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			watcher, err := plain.WatchWithContext(ctx, options)
			if err == nil && o.refusal.Swap(nil) != nil {
				log.FromContext(ctx).Info("allowing surges again", "resource", resource)
			}
			return watcher, err
		},
	}, example, 0, nil)
	// Both fail only on an informer that has started.
	lo.Must0(o.informer.SetTransform(trimWorkload))
	lo.Must0(o.informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *toolscache.Reflector, err error) {
		if !apierrors.IsForbidden(err) {
			toolscache.DefaultWatchErrorHandler(ctx, r, err)
		} else if o.refusal.Swap(&err) == nil {
			log.FromContext(ctx).Error(err, "refusing surges until the rights to list and watch are granted", "resource", resource)
		}
	}))
	return o
}

// Start implements manager.Runnable.
func (o *optionalInformer) Start(ctx context.Context) error {
	o.informer.RunWithContext(ctx)
	return nil
}

// NeedLeaderElection is false, so that a standby is ready when it takes over.
func (*optionalInformer) NeedLeaderElection() bool { return false }

func getFrom[T appsv1.ReplicaSet | appsv1.Deployment](ctx context.Context, o *optionalInformer, key client.ObjectKey, into *T) error {
	// A first list that is merely slow must not pass for a refusal, or pods would be evicted without their successors.
	if err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, fillTimeout, true, func(context.Context) (bool, error) {
		if refusal := o.refusal.Load(); refusal != nil {
			return false, *refusal
		}
		return o.informer.HasSynced(), nil
	}); err != nil {
		return fmt.Errorf("waiting for the list of %s, %w", o.resource, err)
	}
	stored, exists, err := o.informer.GetStore().GetByKey(key.String())
	if err != nil {
		return err
	}
	if !exists {
		return apierrors.NewNotFound(appsv1.Resource(o.resource), key.Name)
	}
	*into = *stored.(*T)
	return nil
}

// trimWorkload drops the bulk that no surge reads. A cluster keeps ten old ReplicaSets for each Deployment.
func trimWorkload(object any) (any, error) {
	switch o := object.(type) {
	case *appsv1.ReplicaSet:
		o.Spec.Template = corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeName: o.Spec.Template.Spec.NodeName}}
	case *appsv1.Deployment:
		o.Spec.Template = corev1.PodTemplateSpec{}
	}
	if o, ok := object.(metav1.Object); ok {
		o.SetManagedFields(nil)
		delete(o.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	}
	return object, nil
}
