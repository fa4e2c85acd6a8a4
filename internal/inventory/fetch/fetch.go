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

// Cluster reads everything.
func Cluster(ctx context.Context, reader client.Reader) (inventory.Objects, error) {
	objects, err := machines(ctx, reader)
	if err != nil {
		return objects, err
	}
	pools := &v1.NodePoolList{}
	if err := list(ctx, reader, "nodepools", pools); err != nil {
		return objects, err
	}
	objects.NodePools = lo.ToSlicePtr(pools.Items)
	objects.Pods, err = allPods(ctx, reader, objects.Nodes)
	return objects, err
}

// Pool reads a pool's NodeClaims and Nodes, and all PodDisruptionBudgets. It leaves the pods to Pods.
func Pool(ctx context.Context, reader client.Reader, nodePool *v1.NodePool) (inventory.Objects, error) {
	objects, err := machines(ctx, reader, client.MatchingLabels{v1.NodePoolLabelKey: nodePool.Name})
	objects.NodePools = []*v1.NodePool{nodePool}
	return objects, err
}

func machines(ctx context.Context, reader client.Reader, selector ...client.ListOption) (inventory.Objects, error) {
	claims, nodes, pdbs := &v1.NodeClaimList{}, &corev1.NodeList{}, &policyv1.PodDisruptionBudgetList{}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return list(ctx, reader, "nodeclaims", claims, selector...) })
	group.Go(func() error { return list(ctx, reader, "nodes", nodes, selector...) })
	group.Go(func() error { return list(ctx, reader, "poddisruptionbudgets", pdbs) })
	if err := group.Wait(); err != nil {
		return inventory.Objects{}, err
	}
	return inventory.Objects{
		NodeClaims: lo.ToSlicePtr(claims.Items),
		Nodes:      lo.ToSlicePtr(nodes.Items),
		PDBs:       lo.ToSlicePtr(pdbs.Items),
	}, nil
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

func allPods(ctx context.Context, reader client.Reader, nodes []*corev1.Node) (map[string][]*corev1.Pod, error) {
	all := &corev1.PodList{}
	if err := list(ctx, reader, "pods", all); err != nil {
		return nil, err
	}
	pods := make(map[string][]*corev1.Pod, len(nodes))
	pods[""] = nil
	for _, node := range nodes {
		pods[node.Name] = nil
	}
	for i := range all.Items {
		pod := &all.Items[i]
		if bound, wanted := pods[pod.Spec.NodeName]; wanted {
			pods[pod.Spec.NodeName] = append(bound, pod)
		}
	}
	return pods, nil
}

func list(ctx context.Context, reader client.Reader, what string, into client.ObjectList, opts ...client.ListOption) error {
	if err := reader.List(ctx, into, append([]client.ListOption{client.UnsafeDisableDeepCopy}, opts...)...); err != nil {
		return fmt.Errorf("listing %s, %w", what, err)
	}
	return nil
}
