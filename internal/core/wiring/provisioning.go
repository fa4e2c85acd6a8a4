package wiring

import (
	"context"
	"fmt"

	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	staticprovisioning "sigs.k8s.io/karpenter/pkg/controllers/static/provisioning"
	nodeclaimutils "sigs.k8s.io/karpenter/pkg/utils/nodeclaim"
	nodepoolutils "sigs.k8s.io/karpenter/pkg/utils/nodepool"

	"github.com/karpenter-scaledown/scaledown/internal/core/view"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
)

// Provisioning is core's static provisioner, which would count nodes that wait to be removed by name towards replicas,
// and so not replace another that is lost meanwhile. It is shown higher replicas while that is the case.
type Provisioning struct {
	*staticprovisioning.Controller
	Source fetch.Source
	// Live reads from the API server.
	Live    client.Reader
	Cluster *state.Cluster
}

// Register implements operatorpkg's controller.Controller.
func (p Provisioning) Register(ctx context.Context, m manager.Manager) error {
	return p.Controller.Register(ctx, view.WithClient(m, onceCaughtUp{Client: besideRequest{Client: m.GetClient(), source: p.Source}, provisioning: p}))
}

// onceCaughtUp keeps a pool with groups from core while core would launch for it without having seen all its NodeClaims.
// Other pools give up a node too many at once, but here it would join a group, which could then never shrink to replicas.
type onceCaughtUp struct {
	client.Client
	provisioning Provisioning
}

func (c onceCaughtUp) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	if err := c.Client.Get(ctx, key, object, opts...); err != nil {
		return err
	}
	p := c.provisioning
	nodePool, ok := object.(*v1.NodePool)
	if !ok || !nodepoolutils.IsStatic(nodePool) || !p.Source.Keys.Pool(nodePool.Annotations).Grouped() {
		return nil
	}
	// Core waits for its first sync itself, but trusts a cache that has since fallen behind.
	if !p.Cluster.HasSynced() && !p.Cluster.Synced(ctx) {
		return nil
	}
	if running, _, disrupting := p.Cluster.NodePoolState.GetNodeCount(nodePool.Name); int64(running+disrupting) >= *nodePool.Spec.Replicas {
		return nil
	}
	claims := &v1.NodeClaimList{}
	if err := p.Live.List(ctx, claims, nodeclaimutils.ForNodePool(nodePool.Name)); err != nil {
		return fmt.Errorf("listing nodeclaims, %w", err)
	}
	for _, claim := range claims.Items {
		if claim.DeletionTimestamp.IsZero() && !p.Cluster.NodeClaimExists(claim.Name) {
			return fmt.Errorf("launching nothing for nodepool %s until nodeclaim %s has reached the cache", nodePool.Name, claim.Name)
		}
	}
	return nil
}

type besideRequest struct {
	client.Client
	source fetch.Source
}

func (b besideRequest) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	if err := b.Client.Get(ctx, key, object, opts...); err != nil {
		return err
	}
	nodePool, ok := object.(*v1.NodePool)
	if !ok || !nodepoolutils.IsStatic(nodePool) {
		return nil
	}
	claims := &v1.NodeClaimList{}
	if err := b.source.Cache.List(ctx, claims, nodeclaimutils.ForNodePool(nodePool.Name), client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing nodeclaims, %w", err)
	}
	if !inventory.HasRequest(nodePool, lo.ToSlicePtr(claims.Items)) {
		return nil
	}
	objects, err := fetch.Pool(ctx, b.source.Cache, nodePool)
	if err != nil {
		return err
	}
	// Only while the pool is short: otherwise a named node that is deleted at this very moment would be replaced.
	if pool := b.source.Build(ctx, objects).Pools[nodePool.Name]; int64(len(pool.Active)-pool.NamedForRemoval) < *nodePool.Spec.Replicas {
		nodePool.Spec.Replicas = new(*nodePool.Spec.Replicas + int64(pool.NamedForRemoval))
	}
	return nil
}
