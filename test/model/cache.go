package model

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// cache is what the controller's informers have. It catches up at the start of a tick, so it always lacks the writes of
// the present one. Each kind has its own watch, which can stall.
type cache struct {
	inventory.Objects
	pools, claims, nodes, pods, pauses watch
	// vanished are the NodeClaims whose end the watch has yet to tell.
	vanished []*v1.NodeClaim
}

type watch struct{ syncedAt, stalledUntil time.Time }

// shows reports whether the cache has what happened at that time. It is all that the checks allow for lag.
func (wa watch) shows(at time.Time) bool { return happenedBefore(at, wa.syncedAt) }

// catchesUp reports whether the watch delivers now, and notes that.
func (wa *watch) catchesUp(now time.Time) bool {
	if now.Before(wa.stalledUntil) {
		return false
	}
	wa.syncedAt = now
	return true
}

// stall holds one watch up for at most 15 seconds.
func (c *controller) stall() {
	kinds := map[string]*watch{"pools": &c.cache.pools, "claims": &c.cache.claims, "nodes": &c.cache.nodes, "pods": &c.cache.pods, "pauses": &c.cache.pauses}
	kind := pick(c.world, slices.Sorted(maps.Keys(kinds)))
	if wa := kinds[kind]; wa.stalledUntil.Before(c.now) {
		wa.stalledUntil = c.within(3)
		c.note(CacheStalled)
		c.note(Happening(kind + " stalled for " + wa.stalledUntil.Sub(c.now).String()))
	}
}

// refresh lets the watches deliver.
func (c *controller) refresh() {
	live := c.objects()
	if c.cache.pools.catchesUp(c.now) {
		c.cache.NodePools = live.NodePools
	}
	if c.cache.nodes.catchesUp(c.now) {
		c.cache.Nodes = live.Nodes
	}
	if c.cache.pods.catchesUp(c.now) {
		c.cache.Pods = live.Pods
	}
	if c.cache.pauses.catchesUp(c.now) {
		c.cache.Pauses.Items = nil
		for _, b := range c.brakes {
			c.cache.Pauses.Items, b.seenAt = append(c.cache.Pauses.Items, b.object), cmp.Or(b.seenAt, c.now)
		}
	}
	if c.cache.claims.catchesUp(c.now) {
		c.cache.NodeClaims = live.NodeClaims
		for _, claim := range c.cache.vanished {
			c.report(removal.Vanished{Claim: claim})
		}
		c.cache.vanished = nil
	}
	c.latest = nil
}

// objects lists what the API server has.
func (w *world) objects() inventory.Objects {
	objects := inventory.Objects{Pods: map[string][]*corev1.Pod{}}
	for _, p := range w.pools {
		objects.NodePools = append(objects.NodePools, p.object)
	}
	for _, m := range w.machines {
		objects.NodeClaims = append(objects.NodeClaims, m.claim)
		if m.node != nil {
			objects.Nodes = append(objects.Nodes, m.node)
		}
		for _, p := range m.pods {
			objects.Pods[m.name] = append(objects.Pods[m.name], p.object)
		}
	}
	return objects
}
