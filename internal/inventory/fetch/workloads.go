package fetch

import (
	"context"
	"errors"
	"fmt"

	"github.com/awslabs/operatorpkg/object"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Surges completes the inventory's surges from a cache. Without the flag it reads nothing, since the rights come with that.
// Where one of those is missing all the same, surges are refused and the inventory is otherwise whole.
func Surges(ctx context.Context, inv *inventory.Inventory, cache client.Reader) error {
	found := inventory.Workloads{
		ReplicaSets: map[types.NamespacedName]*appsv1.ReplicaSet{}, Deployments: map[types.NamespacedName]*appsv1.Deployment{},
		VolumeClaims: map[types.NamespacedName]*corev1.PersistentVolumeClaim{},
	}
	if inv.Keys.Surge {
		for _, pod := range inv.SurgeCandidates() {
			err := addWorkload(ctx, cache, pod, found)
			if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsForbidden(refusal) {
				details := lo.FromPtr(refusal.Status().Details)
				found.Unreadable = inventory.MissingRight(schema.GroupResource{Group: details.Group, Resource: details.Kind}.String())
				break
			} else if err != nil {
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
