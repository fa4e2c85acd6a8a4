// Package prices tells what nodes cost, from the cloud provider's lists.
package prices

import (
	"context"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	disruptionutils "sigs.k8s.io/karpenter/pkg/utils/disruption"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// A pool's list is used for a while, since some providers work hard to make one. An empty one is asked for again sooner.
const (
	listLife      = 5 * time.Minute
	emptyListLife = 15 * time.Second
)

// Cache has a price list for each pool. It is for one goroutine.
type Cache struct {
	// CloudProvider is nil where there are no prices.
	CloudProvider cloudprovider.CloudProvider
	lists         map[string]list
}

type list struct {
	readAt time.Time
	types  map[string]*cloudprovider.InstanceType
}

// Refresh reads the lists that are missing or old.
func (c *Cache) Refresh(ctx context.Context, inv *inventory.Inventory) {
	if c.CloudProvider == nil {
		return
	}
	c.lists = lo.MapValues(inv.Pools, func(pool *inventory.Pool, name string) list {
		known := c.lists[name]
		if inv.Now.Sub(known.readAt) < lo.Ternary(len(known.types) > 0, listLife, emptyListLife) {
			return known
		}
		instanceTypes, err := c.CloudProvider.GetInstanceTypes(ctx, pool.NodePool)
		if err != nil {
			log.FromContext(ctx).V(1).Info("keeping the last known prices", "NodePool", name, "error", err.Error())
			return list{readAt: inv.Now, types: known.types}
		}
		return list{readAt: inv.Now, types: lo.KeyBy(instanceTypes, func(it *cloudprovider.InstanceType) string { return it.Name })}
	})
}

// Of returns the node's hourly price, or 0 if that is unknown.
func (c *Cache) Of(n *inventory.Node) float64 {
	if n.Pool == nil {
		return 0
	}
	return disruptionutils.ResolveOfferingPrice(n.Claim.Labels, c.lists[n.Pool.Name].types[n.Claim.Labels[corev1.LabelInstanceTypeStable]])
}
