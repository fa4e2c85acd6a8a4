// Package prices tells what nodes cost, from the cloud provider's lists.
package prices

import (
	"context"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/karpenter-scaledown/scaledown/internal/core/adapter/cloud"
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
	// ofClaims has the price of each NodeClaim that the last Refresh saw.
	ofClaims map[types.UID]float64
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
	c.lists = lo.MapValues(inv.Pools, func(pool *inventory.Pool, _ string) list { return c.current(ctx, pool.NodePool, inv.Now) })
	c.ofClaims = make(map[types.UID]float64, len(inv.Nodes))
	for _, n := range inv.Nodes {
		if n.Pool != nil {
			c.ofClaims[n.Claim.UID] = c.lists[n.Pool.Name].price(ctx, n.Claim)
		}
	}
}

func (c *Cache) current(ctx context.Context, pool *v1.NodePool, now time.Time) list {
	known := c.lists[pool.Name]
	if now.Sub(known.readAt) < lo.Ternary(len(known.types) > 0, listLife, emptyListLife) {
		return known
	}
	instanceTypes, err := c.CloudProvider.GetInstanceTypes(ctx, pool)
	if err != nil {
		log.FromContext(ctx).V(1).Info("keeping the last known prices", "NodePool", pool.Name, "error", err.Error())
		return list{readAt: now, types: known.types}
	}
	return list{readAt: now, types: lo.KeyBy(instanceTypes, func(it *cloudprovider.InstanceType) string { return it.Name })}
}

// Of returns the node's hourly price as of the last Refresh, or 0 if that is unknown.
func (c *Cache) Of(n *inventory.Node) float64 { return c.ofClaims[n.Claim.UID] }

// In returns the hourly price of a pool's NodeClaim, or 0 if that is unknown. It needs no Refresh.
func (c *Cache) In(ctx context.Context, pool *v1.NodePool, claim *v1.NodeClaim, now time.Time) float64 {
	if c.CloudProvider == nil {
		return 0
	}
	current := c.current(ctx, pool, now)
	c.lists = lo.OmitBy(c.lists, func(_ string, l list) bool { return now.Sub(l.readAt) >= listLife })
	c.lists[pool.Name] = current
	return current.price(ctx, claim)
}

func (l list) price(ctx context.Context, claim *v1.NodeClaim) float64 {
	return cloud.Price(ctx, claim, l.types[claim.Labels[corev1.LabelInstanceTypeStable]])
}
