package plugin

import (
	"context"
	"fmt"
	"time"

	"github.com/awslabs/operatorpkg/object"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/probe"
)

const fieldOwner = "kubectl-scaledown"

// cluster is a connection to the API server.
type cluster struct {
	client.Client
	chunkSize uint32
}

func (a *app) connect() (cluster, error) {
	config, err := a.connection.ToRESTConfig()
	if err != nil {
		return cluster{}, fmt.Errorf("reading the kubeconfig, %w", err)
	}
	// Client-side throttling would only stretch the pages of a list.
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	// A few known kinds need no discovery.
	mapper := meta.NewDefaultRESTMapper(nil)
	for _, kind := range []client.Object{&v1.NodePool{}, &v1.NodeClaim{}, &corev1.Node{}, &corev1.PersistentVolume{}} {
		mapper.Add(object.GVK(kind), meta.RESTScopeRoot)
	}
	for _, kind := range []client.Object{
		&corev1.Pod{}, &policyv1.PodDisruptionBudget{}, &corev1.PersistentVolumeClaim{}, &batchv1.Job{}, &appsv1.Deployment{}, &appsv1.ReplicaSet{},
	} {
		mapper.Add(object.GVK(kind), meta.RESTScopeNamespace)
	}
	kube, err := client.New(config, client.Options{Mapper: mapper})
	if err != nil {
		return cluster{}, fmt.Errorf("connecting to %s, %w", config.Host, err)
	}
	return cluster{Client: client.WithFieldOwner(kube, fieldOwner), chunkSize: a.chunkSize}, nil
}

// read makes five lists, however large the cluster is. The NodePools come first, so that one which has not changed since
// vouches for all that was read after it.
func (c cluster) read(ctx context.Context) (inventory.Objects, error) {
	pools, err := c.nodePools(ctx)
	if err != nil {
		return inventory.Objects{}, err
	}
	objects := inventory.Objects{NodePools: pools, Pods: map[string][]*corev1.Pod{}}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		objects.NodeClaims, err = c.nodeClaims(ctx)
		return err
	})
	group.Go(func() (err error) {
		objects.Nodes, err = list[*corev1.Node](ctx, c, "nodes", &corev1.NodeList{})
		return err
	})
	group.Go(func() (err error) {
		objects.PDBs, err = list[*policyv1.PodDisruptionBudget](ctx, c, "poddisruptionbudgets", &policyv1.PodDisruptionBudgetList{})
		return err
	})
	group.Go(func() error {
		pods, err := list[*corev1.Pod](ctx, c, "pods", &corev1.PodList{})
		for _, pod := range pods {
			objects.Pods[pod.Spec.NodeName] = append(objects.Pods[pod.Spec.NodeName], pod)
		}
		return err
	})
	err = group.Wait()
	return objects, err
}

func (c cluster) nodePools(ctx context.Context) ([]*v1.NodePool, error) {
	return list[*v1.NodePool](ctx, c, "nodepools.karpenter.sh", &v1.NodePoolList{})
}

// answers reports whether the extension or the companion takes a probe off any of the pools in time.
func (c cluster) answers(ctx context.Context, target probe.Target, pools []*v1.NodePool, timeout time.Duration) (bool, error) {
	return probe.Cluster{Client: c, NodePools: c.nodePools}.Answers(ctx, target, pools, timeout)
}

func (c cluster) nodeClaims(ctx context.Context, opts ...client.ListOption) ([]*v1.NodeClaim, error) {
	return list[*v1.NodeClaim](ctx, c, "nodeclaims.karpenter.sh", &v1.NodeClaimList{}, opts...)
}

// list reads every page of a list. T is the type of its items.
func list[T client.Object](ctx context.Context, c cluster, resource string, empty client.ObjectList, opts ...client.ListOption) ([]T, error) {
	var items []T
	for token := ""; ; {
		page := empty.DeepCopyObject().(client.ObjectList)
		err := c.List(ctx, page, append([]client.ListOption{client.Limit(c.chunkSize), client.Continue(token)}, opts...)...)
		if apierrors.IsNotFound(err) {
			return nil, fail(exitFailed, "the cluster does not serve %s/v1; install Karpenter's CRDs or choose another --context", resource)
		} else if err != nil {
			return nil, fmt.Errorf("listing %s, %w", resource, err)
		}
		if err := meta.EachListItem(page, func(item runtime.Object) error {
			// This is much of a pod's memory, and is read only to tell whether a skip-reschedule pod is a node's agent.
			if pod, ok := item.(*corev1.Pod); ok && !(keys.Reader{}).Pod(pod).SkipReschedule {
				pod.ManagedFields = nil
			}
			items = append(items, item.(T))
			return nil
		}); err != nil {
			return nil, fmt.Errorf("reading the list of %s, %w", resource, err)
		}
		if token = page.GetContinue(); token == "" {
			return items, nil
		}
	}
}
