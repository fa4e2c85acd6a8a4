package fetch

import (
	"context"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

var (
	replicaSets = optionalKind{
		resource: appsv1.SchemeGroupVersion.WithResource("replicasets"), example: &appsv1.ReplicaSet{},
		absent: isOld, trim: trimWorkload, without: "refusing surges",
	}
	deployments = optionalKind{
		resource: appsv1.SchemeGroupVersion.WithResource("deployments"), example: &appsv1.Deployment{},
		trim: trimWorkload, without: "refusing surges",
	}
)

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
func (c *WorkloadCache) Register(_ context.Context, m manager.Manager) (err error) {
	if !c.enabled {
		return nil
	}
	if c.replicaSets, err = replicaSets.addTo(m); err != nil {
		return err
	}
	c.deployments, err = deployments.addTo(m)
	return err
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
			return o.resource.String()
		}
	}
	return ""
}

func getFrom[T appsv1.ReplicaSet | appsv1.Deployment](ctx context.Context, o *optionalInformer, key client.ObjectKey, into *T) error {
	store, err := o.store(ctx)
	if err != nil {
		return err
	}
	stored, exists, err := store.GetByKey(key.String())
	if err != nil {
		return err
	}
	if !exists {
		return apierrors.NewNotFound(o.resource, key.Name)
	}
	*into = *stored.(*T)
	return nil
}

// isOld is true of the ReplicaSets that a Deployment keeps for a rollback, ten by default. They have no pod to surge.
func isOld(object runtime.Object) bool {
	replicaSet, ok := object.(*appsv1.ReplicaSet)
	return ok && replicaSet.Spec.Replicas != nil && *replicaSet.Spec.Replicas == 0 && replicaSet.Status.Replicas == 0
}

// trimWorkload drops the bulk that no surge reads.
func trimWorkload(object any) (any, error) {
	switch o := object.(type) {
	case *appsv1.ReplicaSet:
		o.Spec.Template = corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeName: o.Spec.Template.Spec.NodeName}}
	case *appsv1.Deployment:
		o.Spec.Template, o.Spec.Selector, o.Status.Conditions = corev1.PodTemplateSpec{}, nil, nil
	}
	if o, ok := object.(metav1.Object); ok {
		o.SetManagedFields(nil)
		o.SetLabels(nil)
		o.SetAnnotations(lo.PickByKeys(o.GetAnnotations(), []string{inventory.RevisionKey}))
	}
	return object, nil
}
