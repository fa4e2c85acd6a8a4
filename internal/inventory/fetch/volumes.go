package fetch

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Pins finds the pinned pods of the static pools that must shrink, and reads nothing for any other pool,
// or for one that shrinks in an unmodified Karpenter's order.
//
// It asks a later reader only about the claims that an earlier one does not know as bound. A claim never changes its
// volume, so a cache that knows it is as good as the API server.
func Pins(ctx context.Context, inv *inventory.Inventory, readers ...client.Reader) error {
	for _, pool := range inv.Pools {
		if pool.Surplus() == 0 || inv.Keys.Stock {
			continue
		}
		volumes, err := volumesOf(ctx, pool.VolumeClaims(), readers)
		if err != nil {
			return err
		}
		pool.FindPins(volumes)
	}
	return nil
}

func volumesOf(ctx context.Context, claims []types.NamespacedName, readers []client.Reader) (inventory.Volumes, error) {
	found := make([]*corev1.PersistentVolume, len(claims))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i, claim := range claims {
		group.Go(func() (err error) {
			for _, reader := range readers {
				if found[i], err = volumeOf(ctx, reader, claim); found[i] != nil || err != nil {
					break
				}
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	volumes := make(inventory.Volumes, len(claims))
	for i, claim := range claims {
		volumes[claim] = found[i]
	}
	return volumes, nil
}

// volumeOf returns nil for a claim that is missing or unbound, or whose volume is missing.
func volumeOf(ctx context.Context, reader client.Reader, name types.NamespacedName) (*corev1.PersistentVolume, error) {
	claim, volume := &corev1.PersistentVolumeClaim{}, &corev1.PersistentVolume{}
	err := reader.Get(ctx, name, claim, client.UnsafeDisableDeepCopy)
	if err == nil && claim.Spec.VolumeName != "" {
		if err = reader.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, volume, client.UnsafeDisableDeepCopy); err == nil {
			return volume, nil
		}
	}
	if client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("getting the volume of persistentvolumeclaim %s, %w", name, err)
	}
	return nil, nil
}
