package fetch

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

var daemonSets = optionalKind{
	resource: appsv1.SchemeGroupVersion.WithResource("daemonsets"), example: &appsv1.DaemonSet{}, trim: trimDaemonSet, without: "closing nodes by a cordon",
}

// DaemonSetCache reads where DaemonSets run, and does not stop the program if it may not. Until Watch has been called,
// it passes reads on.
type DaemonSetCache struct {
	Reader   client.Reader
	informer *optionalInformer
}

// Watch has the manager fill the cache, and returns a source of the changes to the DaemonSets' specs.
func (c *DaemonSetCache) Watch(m manager.Manager, onChange handler.EventHandler) (_ source.Source, err error) {
	if c.informer, err = daemonSets.addTo(m); err != nil {
		return nil, err
	}
	return &source.Informer{
		Informer: c.informer.informer, Handler: onChange, Predicates: []predicate.Predicate{predicate.GenerationChangedPredicate{}},
	}, nil
}

// List returns DaemonSets that must not be changed.
func (c *DaemonSetCache) List(ctx context.Context) ([]appsv1.DaemonSet, error) {
	list := &appsv1.DaemonSetList{}
	if c.informer == nil {
		err := c.Reader.List(ctx, list, client.UnsafeDisableDeepCopy)
		return list.Items, err
	}
	store, err := c.informer.store(ctx)
	if err != nil {
		return nil, err
	}
	for _, stored := range store.List() {
		list.Items = append(list.Items, *stored.(*appsv1.DaemonSet))
	}
	return list.Items, nil
}

// trimDaemonSet keeps what says which nodes the DaemonSet runs on.
func trimDaemonSet(object any) (any, error) {
	if d, ok := object.(*appsv1.DaemonSet); ok {
		spec := d.Spec.Template.Spec
		d.ObjectMeta = metav1.ObjectMeta{Namespace: d.Namespace, Name: d.Name, ResourceVersion: d.ResourceVersion, Generation: d.Generation}
		d.Spec.Template = corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			NodeName: spec.NodeName, NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
		}}
	}
	return object, nil
}
