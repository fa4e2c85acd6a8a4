package plugin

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
)

// findPins reads the volumes of those static pools that are to shrink, if their pods have any. The rights for that are
// optional: without them the snapshot gets a complaint.
func (c cluster) findPins(ctx context.Context, s *snapshot, shrinks func(*inventory.Pool) bool) error {
	pools := lo.Filter(s.pools(), func(pool *inventory.Pool, _ int) bool {
		return pool.Static() && shrinks(pool) && len(pool.VolumeClaims()) > 0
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
		s.complaints = append(s.complaints, fmt.Sprintf("Could not read %s, for lack of the right to list them. This answer does not know "+
			"which node of NodePool %s is the last that a pod can use for its volume; Karpenter does, and keeps that node if it has the choice.",
			strings.Join(forbidden, " and "), some(names)))
	}
	for _, pool := range pools {
		pool.FindPins(volumes)
	}
	return nil
}

// volumes also returns the resources that the user may not list.
func (c cluster) volumes(ctx context.Context) (_ inventory.Volumes, forbidden []string, _ error) {
	unlessForbidden := func(resource string, err error) error {
		if !apierrors.IsForbidden(err) {
			return err
		}
		forbidden = append(forbidden, resource)
		return nil
	}
	claims, err := list[*corev1.PersistentVolumeClaim](ctx, c, "persistentvolumeclaims", &corev1.PersistentVolumeClaimList{})
	if err := unlessForbidden("persistentvolumeclaims", err); err != nil {
		return nil, nil, err
	}
	all, err := list[*corev1.PersistentVolume](ctx, c, "persistentvolumes", &corev1.PersistentVolumeList{})
	if err := unlessForbidden("persistentvolumes", err); err != nil {
		return nil, nil, err
	}
	byName, volumes := lo.KeyBy(all, (*corev1.PersistentVolume).GetName), inventory.Volumes{}
	for _, claim := range claims {
		volumes[client.ObjectKeyFromObject(claim)] = byName[claim.Spec.VolumeName]
	}
	return volumes, forbidden, nil
}

// strandedWarnings names the pods that would be left without a node, by the node that is their last.
func strandedWarnings(stranded []inventory.Pin, going []*inventory.Node) []string {
	place := map[*inventory.Node]int{}
	for i, n := range going {
		place[n] = i
	}
	pods := map[*inventory.Node][]string{}
	for _, pin := range stranded {
		last := lo.MaxBy(pin.Hosts(), func(a, b *inventory.Node) bool { return place[a] > place[b] })
		pods[last] = append(pods[last], client.ObjectKeyFromObject(pin.Pod).String())
	}
	return lo.FilterMap(going, func(n *inventory.Node, _ int) (string, bool) {
		return fmt.Sprintf("Node %s in zone %s is the last of the pool that can use the volume of %s, which would stay Pending unless another pool has a node for it.",
			n.Name(), lo.CoalesceOrEmpty(n.Zone, none), some(pods[n])), len(pods[n]) > 0
	})
}
