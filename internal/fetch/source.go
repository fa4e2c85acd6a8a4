package fetch

import (
	"context"
	"slices"

	"github.com/awslabs/operatorpkg/object"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/controllers/state"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Source gives controllers their inventories.
type Source struct {
	// Cache shows objects as users wrote them.
	Cache client.Reader
	inventory.Settings
	Clock         clock.Clock
	CloudProvider cloudprovider.CloudProvider
	// Marked returns the provider IDs that core has decided to remove.
	Marked func() sets.Set[string]
}

// MarkedIn reads core's decisions from its cluster state.
func MarkedIn(cluster *state.Cluster) func() sets.Set[string] {
	return func() sets.Set[string] {
		marked := sets.New[string]()
		for n := range cluster.Nodes() {
			if n.MarkedForDeletion() {
				marked.Insert(n.ProviderID())
			}
		}
		return marked
	}
}

// Cluster builds the inventory of this provider's pools and nodes from the cache.
func (s Source) Cluster(ctx context.Context) (*inventory.Inventory, error) {
	objects, err := Cluster(ctx, s.Cache)
	if err != nil {
		return nil, err
	}
	classes := sets.New[schema.GroupKind]()
	for _, class := range s.CloudProvider.GetSupportedNodeClasses() {
		classes.Insert(object.GVK(class).GroupKind())
	}
	objects.NodePools = slices.DeleteFunc(objects.NodePools, func(pool *v1.NodePool) bool {
		return !classes.Has(pool.Spec.Template.Spec.NodeClassRef.GroupKind())
	})
	objects.NodeClaims = slices.DeleteFunc(objects.NodeClaims, func(claim *v1.NodeClaim) bool {
		return !classes.Has(claim.Spec.NodeClassRef.GroupKind())
	})
	return s.Build(ctx, objects), nil
}

// Pool builds one pool's sheet from the cache.
func (s Source) Pool(ctx context.Context, nodePool *v1.NodePool) (*inventory.Pool, error) {
	objects, err := Pool(ctx, s.Cache, nodePool)
	if err != nil {
		return nil, err
	}
	if objects.Pods, err = Pods(ctx, s.Cache, objects.Nodes); err != nil {
		return nil, err
	}
	return s.Build(ctx, objects).Pools[nodePool.Name], nil
}

// Build makes an inventory of the objects as of now.
func (s Source) Build(ctx context.Context, objects inventory.Objects) *inventory.Inventory {
	objects.Marked = s.Marked()
	return inventory.Build(ctx, objects, s.Settings, s.Clock.Now())
}
