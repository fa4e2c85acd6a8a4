package soak

import (
	"slices"
	"time"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// A pool is a NodePool and what its past says about it.
type pool struct {
	*v1.NodePool
	gone bool
	// replaced are its earlier versions that a controller may still be acting on.
	replaced []poolVersion
	// waits are the values that max-completion-wait has had.
	waits []wait
	// shrunkByName means that a `kubectl scaledown remove` has lowered replicas, and nothing has raised it since.
	shrunkByName bool
	// extraLaunches counts the launches of a static pool that was at its size already.
	extraLaunches int
	progress      progress
	// turnSince is the start of the last turn on record, and rated are the commits that count towards its rate.
	turnSince time.Time
	rated     []time.Time
}

type poolVersion struct {
	nodePool *v1.NodePool
	until    time.Time
}

func (p *pool) static() bool { return p.Spec.Replicas != nil }

func (r *Replay) applyPool(nodePool *v1.NodePool, gone bool) {
	p := r.pools[nodePool.Name]
	if p == nil || p.gone {
		p = &pool{NodePool: nodePool, waits: lo.FromPtr(p).waits}
		r.pools[nodePool.Name] = p
	}
	before := p.NodePool
	p.replaced = slices.DeleteFunc(p.replaced, func(v poolVersion) bool { return !r.lately(v.until) })
	p.replaced = append(p.replaced, poolVersion{before, r.now})
	p.NodePool, p.gone = nodePool, gone
	if before.Annotations[apis.MaxRemovalRateAnnotationKey] != p.Annotations[apis.MaxRemovalRateAnnotationKey] {
		p.rated = nil
	}
	r.trackWait(p)
	r.trackRequest(p, before)
	if gone {
		r.note("%s deleted", p.Name)
		r.report.Seen[PoolDeleted]++
		for _, m := range r.members(p) {
			r.markLost(m)
		}
	}
}

// recentVersions returns every version that a controller may be acting on.
func (r *Replay) recentVersions(p *pool) []*v1.NodePool {
	return append(lo.FilterMap(p.replaced, func(v poolVersion, _ int) (*v1.NodePool, bool) { return v.nodePool, r.lately(v.until) }), p.NodePool)
}

func (r *Replay) members(p *pool) []*machine {
	return where(r.machines, func(m *machine) bool { return r.poolOf(m) == p })
}
