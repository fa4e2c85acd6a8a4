package inventory

import (
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// Pool is the fact sheet of a NodePool.
type Pool struct {
	*v1.NodePool
	// Active are the nodes that are not leaving: the ones that count towards replicas.
	Active []*Node
	// Zones counts the active nodes by zone.
	Zones map[string]int
}

func newPool(nodePool *v1.NodePool) *Pool {
	return &Pool{NodePool: nodePool, Zones: map[string]int{}}
}

func (p *Pool) add(n *Node) {
	if n.Leaving() {
		return
	}
	p.Active = append(p.Active, n)
	if n.Zone != "" {
		p.Zones[n.Zone]++
	}
}

// Static reports whether the pool keeps a fixed number of nodes.
func (p *Pool) Static() bool { return p.Spec.Replicas != nil }

// Surplus is the number of nodes by which a static pool exceeds its replicas.
func (p *Pool) Surplus() int {
	if !p.Static() {
		return 0
	}
	return int(max(0, int64(len(p.Active))-*p.Spec.Replicas))
}
