package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
)

// findPins reads the volumes of those static pools that are to shrink, if their pods have any. The rights for that are
// optional: without them the snapshot gets a complaint.
func (c Client) findPins(ctx context.Context, s *Snapshot) error {
	pools := lo.Filter(s.Pools(), func(pool *inventory.Pool, _ int) bool {
		return pool.Surplus() > 0 && len(pool.VolumeClaims()) > 0
	})
	if len(pools) == 0 {
		return nil
	}
	volumes, forbidden, err := c.volumes(ctx)
	if err != nil {
		return err
	}
	if len(forbidden) > 0 {
		names := slices.Sorted(slices.Values(lo.Map(pools, func(pool *inventory.Pool, _ int) string { return pool.Name })))
		s.Warnings = append(s.Warnings, fmt.Sprintf("Could not read %s, for lack of the right to list them. This answer does not know "+
			"which node of NodePool %s is the last that a pod can use for its volume; Karpenter does, and keeps that node if it has the choice.",
			strings.Join(forbidden, " and "), print.Some(names)))
	}
	for _, pool := range pools {
		pool.FindPins(volumes)
	}
	return nil
}

// volumes lists the volumes and their claims. It also returns the resources that the user may not list.
func (c Client) volumes(ctx context.Context) (_ inventory.Volumes, forbidden []string, _ error) {
	unlessForbidden := func(resource string, err error) error {
		if !apierrors.IsForbidden(err) {
			return err
		}
		forbidden = append(forbidden, resource)
		return nil
	}
	claims, err := List[*corev1.PersistentVolumeClaim](ctx, c, "persistentvolumeclaims", &corev1.PersistentVolumeClaimList{})
	if err := unlessForbidden("persistentvolumeclaims", err); err != nil {
		return nil, nil, err
	}
	all, err := List[*corev1.PersistentVolume](ctx, c, "persistentvolumes", &corev1.PersistentVolumeList{})
	if err := unlessForbidden("persistentvolumes", err); err != nil {
		return nil, nil, err
	}
	byName, volumes := lo.KeyBy(all, (*corev1.PersistentVolume).GetName), inventory.Volumes{}
	for _, claim := range claims {
		volumes[client.ObjectKeyFromObject(claim)] = byName[claim.Spec.VolumeName]
	}
	return volumes, forbidden, nil
}
