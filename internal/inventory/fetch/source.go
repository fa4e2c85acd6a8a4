package fetch

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// NodeClasses is a set of kinds of NodeClass.
type NodeClasses interface{ Has(schema.GroupKind) bool }

// Source gives controllers their inventories.
type Source struct {
	// Cache shows objects as users wrote them.
	Cache client.Reader
	inventory.Settings
	Clock clock.Clock
	// NodeClasses are the kinds of NodeClass that this Karpenter manages.
	NodeClasses NodeClasses
	// Marked returns the provider IDs that core has decided to remove.
	Marked func() sets.Set[string]
	// Interruptions and Pauses may be nil.
	Interruptions *Interruptions
	Pauses        *Pauses
}

// Cluster builds the inventory of this provider's pools and nodes from the cache, and from the ledger's records.
func (s Source) Cluster(ctx context.Context, records []*v1alpha1.NodeRemoval) (*inventory.Inventory, error) {
	objects, err := Cluster(ctx, s.Cache)
	if err != nil {
		return nil, err
	}
	objects.NodePools = slices.DeleteFunc(objects.NodePools, func(pool *v1.NodePool) bool {
		return !s.Manages(pool)
	})
	objects.NodeClaims = slices.DeleteFunc(objects.NodeClaims, func(claim *v1.NodeClaim) bool {
		return !s.NodeClasses.Has(claim.Spec.NodeClassRef.GroupKind())
	})
	objects.Removals = records
	inv := s.Build(ctx, objects)
	return inv, s.Complete(ctx, inv)
}

// Pool builds an inventory of one pool from the cache.
func (s Source) Pool(ctx context.Context, nodePool *v1.NodePool, records []*v1alpha1.NodeRemoval) (*inventory.Inventory, error) {
	objects, err := Pool(ctx, s.Cache, nodePool)
	if err != nil {
		return nil, err
	}
	if objects.Pods, err = Pods(ctx, s.Cache, objects.Nodes); err != nil {
		return nil, err
	}
	objects.Removals = records
	inv := s.Build(ctx, objects)
	return inv, s.Complete(ctx, inv)
}

// Build makes an inventory of the objects as of now.
func (s Source) Build(ctx context.Context, objects inventory.Objects) *inventory.Inventory {
	objects.Marked, objects.Interruptions = s.Marked(), s.Interruptions.Of(ctx, objects.NodeClaims...)
	objects.Pauses = s.Pauses.Read(ctx, s.Clock.Now())
	return inventory.Build(ctx, objects, s.Settings, s.Clock.Now())
}

// Complete adds what only some inventories need: pins and surges. The live readers are for claims that the cache lacks.
func (s Source) Complete(ctx context.Context, inv *inventory.Inventory, live ...client.Reader) error {
	if err := Pins(ctx, inv, append([]client.Reader{s.Cache}, live...)...); err != nil {
		return err
	}
	return Surges(ctx, inv, s.Cache)
}

// Manages reports whether the pool is this Karpenter's.
func (s Source) Manages(pool *v1.NodePool) bool {
	return s.NodeClasses.Has(pool.Spec.Template.Spec.NodeClassRef.GroupKind())
}

// Replacement reads what the keys ask of one NodeClaim.
func (s Source) Replacement(ctx context.Context, claim *v1.NodeClaim) (inventory.Replacement, error) {
	name, pool, node := claim.Labels[v1.NodePoolLabelKey], &v1.NodePool{}, &corev1.Node{}
	if name == "" {
		return inventory.Replacement{}, nil
	}
	if err := s.Cache.Get(ctx, client.ObjectKey{Name: name}, pool, client.UnsafeDisableDeepCopy); err != nil {
		return inventory.Replacement{}, client.IgnoreNotFound(err)
	}
	if claim.Status.NodeName != "" {
		if err := s.Cache.Get(ctx, client.ObjectKey{Name: claim.Status.NodeName}, node, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
			return inventory.Replacement{}, err
		}
	}
	return inventory.ReplacementOf(s.Keys, pool, claim, node, s.Clock.Now()), nil
}
