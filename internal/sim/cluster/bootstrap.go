package cluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	kwokapis "sigs.k8s.io/karpenter/kwok/apis"
	"sigs.k8s.io/karpenter/pkg/apis"
	"sigs.k8s.io/yaml"

	owncrds "github.com/karpenter-scaledown/scaledown/pkg/apis/crds"
)

// crds returns those of the cluster's version of core.
func (c *Cluster) crds() ([]*apiextensionsv1.CustomResourceDefinition, error) {
	if c.Stock.CRDs == "" {
		return slices.Concat(apis.CRDs, kwokapis.CRDs), nil
	}
	files, err := os.ReadDir(c.Stock.CRDs)
	if err != nil {
		return nil, err
	}
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, file := range files {
		path := filepath.Join(c.Stock.CRDs, file.Name())
		manifest, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		crd := &apiextensionsv1.CustomResourceDefinition{}
		if err := yaml.Unmarshal(manifest, crd); err != nil {
			return nil, fmt.Errorf("reading %s: %w", path, err)
		}
		crds = append(crds, crd)
	}
	return crds, nil
}

// client returns the administrator's client, for the few kinds that the cluster's own upkeep needs.
func (c *Cluster) client() (client.Client, error) {
	config, err := c.RESTConfig()
	if err != nil {
		return nil, err
	}
	config.WarningHandlerWithContext = rest.NoWarnings{}
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(corev1.AddToScheme, coordinationv1.AddToScheme, apiextensionsv1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	return client.New(config, client.Options{Scheme: scheme})
}

// installOwnCRDs creates or upgrades the CRDs that the extension and the companion need. It precedes each start of
// either, because the cluster may be one that an older release created.
func (c *Cluster) installOwnCRDs(ctx context.Context) error {
	for _, crd := range owncrds.All() {
		if err := await(ctx, "CRD "+crd.Name, c.dir.checkComponents, func(ctx context.Context) error {
			// A new client has not cached what the API server serves, and so sees what a controller will see.
			kube, err := c.client()
			if err != nil {
				return err
			}
			stored := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: crd.Name}}
			if _, err := controllerutil.CreateOrUpdate(ctx, kube, stored, func() error {
				stored.Spec.Group, stored.Spec.Scope = crd.Spec.Group, crd.Spec.Scope
				stored.Spec.Names, stored.Spec.Versions = crd.Spec.Names, crd.Spec.Versions
				return nil
			}); err != nil {
				return err
			}
			_, err = kube.RESTMapper().RESTMapping(schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}, crd.Spec.Versions[0].Name)
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// bootstrap waits for the control plane and gives it what Karpenter needs.
func (c *Cluster) bootstrap(ctx context.Context) error {
	config, err := c.RESTConfig()
	if err != nil {
		return err
	}
	kube, err := c.client()
	if err != nil {
		return err
	}
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	get := func(what, path string) error {
		return await(ctx, what, c.dir.checkComponents, func(ctx context.Context) error {
			return server.RESTClient().Get().AbsPath(path).Do(ctx).Error()
		})
	}
	create := func(what string, object client.Object, opts ...client.CreateOption) error {
		return await(ctx, what, c.dir.checkComponents, func(ctx context.Context) error {
			return client.IgnoreAlreadyExists(kube.Create(ctx, object, opts...))
		})
	}

	if err := get("the API server", "/readyz"); err != nil {
		return err
	}
	crds, err := c.crds()
	if err != nil {
		return err
	}
	for _, crd := range crds {
		if err := create("CRD "+crd.Name, crd.DeepCopy()); err != nil {
			return err
		}
	}
	for _, crd := range crds {
		path := fmt.Sprintf("/apis/%s/%s/%s", crd.Spec.Group, crd.Spec.Versions[0].Name, crd.Spec.Names.Plural)
		if err := get("CRD "+crd.Name+" to be served", path); err != nil {
			return err
		}
	}
	if err := c.installOwnCRDs(ctx); err != nil {
		return err
	}
	nodeClass := &unstructured.Unstructured{}
	nodeClass.SetGroupVersionKind(schema.GroupVersionKind{Group: kwokapis.Group, Version: "v1alpha1", Kind: "KWOKNodeClass"})
	nodeClass.SetName("default")
	if err := create("KWOKNodeClass default", nodeClass); err != nil {
		return err
	}
	// Pods are refused until kube-controller-manager has made the namespace's service account.
	return create("namespace default to admit pods", &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "probe", Namespace: metav1.NamespaceDefault},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: "probe"}}},
	}, client.DryRunAll)
}
