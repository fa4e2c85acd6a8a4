package fetch

import (
	"context"
	"fmt"

	"github.com/awslabs/operatorpkg/object"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Surges completes the inventory's surges from a cache. Without the flag it reads nothing, since the rights come with that.
func Surges(ctx context.Context, inv *inventory.Inventory, cache client.Reader) error {
	found := inventory.Workloads{
		ReplicaSets: map[types.NamespacedName]*appsv1.ReplicaSet{}, Deployments: map[types.NamespacedName]*appsv1.Deployment{},
		VolumeClaims: map[types.NamespacedName]*corev1.PersistentVolumeClaim{},
	}
	if inv.Keys.Surge {
		for _, pod := range inv.SurgeCandidates() {
			if err := addWorkload(ctx, cache, pod, found); err != nil {
				return fmt.Errorf("reading the workload of pod %s, %w", client.ObjectKeyFromObject(pod), err)
			}
		}
	}
	inv.FindSurges(found)
	return nil
}

func addWorkload(ctx context.Context, cache client.Reader, pod *corev1.Pod, found inventory.Workloads) error {
	name, _ := inventory.ReplicaSetOf(pod)
	if err := add(ctx, cache, name, found.ReplicaSets); err != nil || found.ReplicaSets[name] == nil {
		return err
	}
	for _, claim := range inventory.ClaimsOf(pod) {
		if err := add(ctx, cache, claim, found.VolumeClaims); err != nil {
			return err
		}
	}
	name, _ = inventory.DeploymentOf(found.ReplicaSets[name])
	return add(ctx, cache, name, found.Deployments)
}

// add reads an object once, and leaves out one that does not exist.
func add[T client.Object](ctx context.Context, cache client.Reader, name types.NamespacedName, into map[types.NamespacedName]T) error {
	if _, known := into[name]; known || name.Name == "" {
		return nil
	}
	stored := object.New[T]()
	if err := cache.Get(ctx, name, stored, client.UnsafeDisableDeepCopy); err != nil {
		return client.IgnoreNotFound(err)
	}
	into[name] = stored
	return nil
}
