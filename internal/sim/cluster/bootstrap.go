package cluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	owncrds "github.com/karpenter-scaledown/scaledown/pkg/apis/crds"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kwokapis "sigs.k8s.io/karpenter/kwok/apis"
	"sigs.k8s.io/karpenter/pkg/apis"
	"sigs.k8s.io/yaml"
)

// crds returns those of the cluster's version of core.
func (c *Cluster) crds() ([]*apiextensionsv1.CustomResourceDefinition, error) {
	if c.Stock.CRDs == "" {
		return slices.Concat(apis.CRDs, kwokapis.CRDs, owncrds.All()), nil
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

// bootstrap waits for the control plane and gives it what Karpenter needs.
func (c *Cluster) bootstrap(ctx context.Context) error {
	config, err := c.RESTConfig()
	if err != nil {
		return err
	}
	config.WarningHandlerWithContext = rest.NoWarnings{}
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(corev1.AddToScheme, apiextensionsv1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return err
	}
	kube, err := client.New(config, client.Options{Scheme: scheme})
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
