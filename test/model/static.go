package model

import (
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/decide/scaledown"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// This file follows internal/controllers/static. It writes no record of a remove key, so every mark counts at once.

// shrink brings each static pool down to its replicas, once the cache shows the pool as it is and too large.
func (c *controller) shrink() {
	for _, p := range c.pools {
		cached := c.recentPlan().Inventory.Pools[p.name()]
		if cached.NodePool != p.object || cached.Surplus() == 0 || len(scaledown.For(cached).Due()) == 0 {
			continue
		}
		if wave := c.admitWave(p); len(wave) > 0 {
			c.removeWave(wave)
		}
	}
}

// admitWave goes by the API server and, under a cap, also by the engine.
func (c *controller) admitWave(p *pool) []pack.Unit {
	objects := c.objects()
	objects.NodePools, objects.Pauses = []*v1.NodePool{p.object}, c.cache.Pauses
	objects.NodeClaims = lo.Filter(objects.NodeClaims, func(claim *v1.NodeClaim, _ int) bool { return c.machine(claim.UID).pool == p })
	live := c.build(objects)
	c.plan()
	inDoubt := c.ledger.InDoubt()
	if lo.SomeBy(scaledown.For(live.Pools[p.name()]).Keep, func(pick order.Pick) bool { return inDoubt.Has(pick.Claim.UID) }) {
		return nil
	}
	c.release(inventory.UIDs(live.Pools[p.name()].Active))
	free := decide.Decide(live, decide.Observed{}).Queue(decide.Chance{Method: decide.ByScaleDown})
	if c.settings.Cap == 0 {
		return free.Starts()
	}
	admitted := c.machinesIn(c.admit(decide.ByScaleDown, free.Units, false)...)
	return lo.Filter(free.Units, func(u pack.Unit, _ int) bool { return lo.Every(admitted, c.machinesIn(u)) })
}

func (c *controller) removeWave(wave []pack.Unit) {
	surging, plain := lo.FilterReject(wave, func(u pack.Unit, _ int) bool {
		return u.Any(func(n *inventory.Node) bool { return len(n.Surges) > 0 })
	})
	c.report(removal.Chosen{Method: decide.ByScaleDown, Units: wave, MustRecord: len(surging) > 0})
	c.checkReplicas(c.machinesIn(wave...))
	c.checkMarks(c.machinesIn(wave...))
	for _, u := range wave {
		c.noteChoice(u, decide.ByScaleDown)
	}
	c.checkCap(c.machinesIn(wave...))
	recorded, singles := lo.FilterReject(plain, func(u pack.Unit, _ int) bool { return len(u) > 1 || len(surging) > 0 })
	if len(recorded)+len(surging) > 0 {
		if plan := c.plan(); c.commitAll(plan, recorded) {
			c.commitAll(plan, surging)
		}
		c.finishNow()
		c.release(inventory.UIDs(pack.Nodes(slices.Concat(recorded, surging)...)))
	}
	for _, m := range c.machinesIn(singles...) {
		if c.deleteClaim(m) == refused {
			c.release([]types.UID{m.uid()})
		}
	}
}

// commitAll reports whether no write has failed.
func (c *controller) commitAll(plan *removal.Plan, units []pack.Unit) bool {
	stored := true
	for _, u := range units {
		r, known := plan.Of(u[0].Claim.UID)
		if !known || len(r.Claims()) != len(u) {
			continue
		}
		if action, _ := removal.Next(r, plan.Decisions); action == removal.Record && !c.commit(r) {
			stored = false
		}
	}
	return stored
}

func (c *controller) release(claims []types.UID) {
	c.report(removal.Released{Method: decide.ByScaleDown, Claims: claims})
}
