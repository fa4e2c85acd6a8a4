// Package fetch reads the objects that an inventory is built from, out of a cache or from the API server.
//
// What comes from a cache is the cache's own copy and must not be changed.
package fetch

import (
	"context"
	"fmt"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

const (
	// parallelReads bounds the load that one caller puts on the API server.
	parallelReads = 16
)

// Cluster reads everything but the pods whose Node no longer exists.
func Cluster(ctx context.Context, reader client.Reader) (inventory.Objects, error) {
	objects, err := Everything(ctx, reader)
	if err != nil {
		return objects, err
	}
	pods := make(map[string][]*corev1.Pod, len(objects.Nodes)+1)
	pods[""] = objects.Pods[""]
	for _, node := range objects.Nodes {
		pods[node.Name] = objects.Pods[node.Name]
	}
	objects.Pods = pods
	return objects, nil
}

// Everything reads all NodePools, NodeClaims, Nodes, pods and PodDisruptionBudgets. The NodePools come first, so that
// one which has not changed since vouches for all that was read after it.
func Everything(ctx context.Context, reader client.Reader) (inventory.Objects, error) {
	pools, err := Items[*v1.NodePool](ctx, reader, "nodepools", &v1.NodePoolList{})
	if err != nil {
		return inventory.Objects{}, err
	}
	var objects inventory.Objects
	var pods []*corev1.Pod
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		objects, err = machines(ctx, reader)
		return err
	})
	group.Go(func() (err error) {
		pods, err = Items[*corev1.Pod](ctx, reader, "pods", &corev1.PodList{})
		return err
	})
	if err := group.Wait(); err != nil {
		return inventory.Objects{}, err
	}
	objects.NodePools = pools
	objects.Pods = lo.GroupBy(pods, func(pod *corev1.Pod) string { return pod.Spec.NodeName })
	return objects, nil
}

// Pool reads a pool's NodeClaims and Nodes, and all PodDisruptionBudgets. It leaves the pods to Pods.
func Pool(ctx context.Context, reader client.Reader, nodePool *v1.NodePool) (inventory.Objects, error) {
	objects, err := machines(ctx, reader, client.MatchingLabels{v1.NodePoolLabelKey: nodePool.Name})
	objects.NodePools = []*v1.NodePool{nodePool}
	return objects, err
}

func machines(ctx context.Context, reader client.Reader, selector ...client.ListOption) (inventory.Objects, error) {
	var objects inventory.Objects
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		objects.NodeClaims, err = Items[*v1.NodeClaim](ctx, reader, "nodeclaims", &v1.NodeClaimList{}, selector...)
		return err
	})
	group.Go(func() (err error) {
		objects.Nodes, err = Items[*corev1.Node](ctx, reader, "nodes", &corev1.NodeList{}, selector...)
		return err
	})
	group.Go(func() (err error) {
		objects.PDBs, err = Items[*policyv1.PodDisruptionBudget](ctx, reader, "poddisruptionbudgets", &policyv1.PodDisruptionBudgetList{})
		return err
	})
	if err := group.Wait(); err != nil {
		return inventory.Objects{}, err
	}
	return objects, nil
}

// Pods reads the pods that are bound to each of the nodes, and no others.
func Pods(ctx context.Context, reader client.Reader, nodes []*corev1.Node) (map[string][]*corev1.Pod, error) {
	lists := make([]corev1.PodList, len(nodes))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i, node := range nodes {
		group.Go(func() error {
			return list(ctx, reader, "pods on node "+node.Name, &lists[i], client.MatchingFields{"spec.nodeName": node.Name})
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	pods := make(map[string][]*corev1.Pod, len(nodes))
	for i, node := range nodes {
		pods[node.Name] = lo.ToSlicePtr(lists[i].Items)
	}
	return pods, nil
}

func list(ctx context.Context, reader client.Reader, what string, into client.ObjectList, opts ...client.ListOption) error {
	if err := reader.List(ctx, into, append([]client.ListOption{client.UnsafeDisableDeepCopy}, opts...)...); err != nil {
		return fmt.Errorf("listing %s, %w", what, err)
	}
	return nil
}
