package cluster

import (
	"context"
	"slices"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

const workloadsForbidden = "Could not read the Deployments, ReplicaSets and PersistentVolumeClaims, for lack of the right to list them. " +
	"This answer does not know which pods surge, and may blame a PodDisruptionBudget that does not keep their node."

// findSurges reads the workloads, if some pod may surge or could be freed by that. The rights are optional: without them
// the snapshot gets a complaint, unless surge is off.
func (c Client) findSurges(ctx context.Context, s *Snapshot) error {
	concerned := lo.Filter(s.Providers, func(p Provider, _ int) bool { return !p.Keys.Stock && len(p.SurgeCandidates()) > 0 })
	if len(concerned) == 0 {
		return nil
	}
	var workloads inventory.Workloads
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return listByName(ctx, c, "replicasets", &appsv1.ReplicaSetList{}, &workloads.ReplicaSets)
	})
	group.Go(func() error {
		return listByName(ctx, c, "deployments", &appsv1.DeploymentList{}, &workloads.Deployments)
	})
	group.Go(func() error {
		return listByName(ctx, c, "persistentvolumeclaims", &corev1.PersistentVolumeClaimList{}, &workloads.VolumeClaims)
	})
	switch err := group.Wait(); {
	case err == nil:
		for _, p := range concerned {
			p.FindSurges(p.asControllerReads(workloads))
		}
	case !apierrors.IsForbidden(err):
		return err
	case slices.ContainsFunc(concerned, func(p Provider) bool { return p.Keys.Surge }):
		s.Warnings = append(s.Warnings, workloadsForbidden)
	}
	return nil
}

// asControllerReads hides the workloads from a provider whose Lease says that it may not read them.
func (p Provider) asControllerReads(workloads inventory.Workloads) inventory.Workloads {
	if resource := p.Controller.Lease.ForbiddenWorkloads; resource != "" {
		return inventory.Workloads{Unreadable: inventory.MissingRight(resource)}
	}
	return workloads
}

func listByName[T client.Object](ctx context.Context, c Client, resource string, empty client.ObjectList, into *map[types.NamespacedName]T) error {
	items, err := List[T](ctx, c, resource, empty)
	*into = lo.KeyBy(items, func(item T) types.NamespacedName { return client.ObjectKeyFromObject(item) })
	return err
}
