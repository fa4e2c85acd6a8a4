package pack

import (
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Spare is what a pool may give up in all: its surplus, or what it has above its floors.
type Spare struct {
	Nodes      int
	Allowances []Allowance
}

// Allowance is a limit of which different nodes take different shares.
type Allowance struct {
	// Floor is the resource whose floor this is: "nodes" for min-nodes.
	Floor corev1.ResourceName
	Left  float64
	Share func(*inventory.Node) float64
}

// Covers reports whether the nodes' shares fit into what is left.
func (a Allowance) Covers(nodes []*inventory.Node) bool { return lo.SumBy(nodes, a.Share) <= a.Left }

// AboveFloors returns what a dynamic pool can spare.
func AboveFloors(pool *inventory.Pool) Spare {
	if pool.Keys.FloorsUnknown {
		return Spare{}
	}
	spare := Spare{Nodes: unlimited}
	for _, f := range floorsOf(pool) {
		spare.Allowances = append(spare.Allowances, aboveFloor(pool, f.name, f.amount, f.size)...)
	}
	return spare
}

// aboveFloor counts only the nodes that are in service. Where those fall short of the floor, it also keeps enough of
// the others to make up for that if they recover: a floor launches nothing, so they would be lost for good.
func aboveFloor(pool *inventory.Pool, name corev1.ResourceName, floor float64, size func(*inventory.Node) float64) []Allowance {
	started := func(n *inventory.Node) float64 { return lo.Ternary(n.Initialized, size(n), 0) }
	serving := func(n *inventory.Node) float64 { return lo.Ternary(n.InService(), started(n), 0) }
	above := lo.SumBy(pool.Active, serving) - floor
	allowances := []Allowance{{Floor: name, Left: max(0, above), Share: serving}}
	if above >= 0 {
		return allowances
	}
	left := max(0, lo.SumBy(pool.Active, started)-floor)
	return append(allowances, Allowance{Floor: name, Left: left, Share: func(n *inventory.Node) float64 {
		return lo.Ternary(n.LostCapacity(name), left+1, started(n))
	}})
}

// Covers reports whether the nodes can be spared.
func (s Spare) Covers(nodes []*inventory.Node) bool {
	return len(nodes) <= s.Nodes && lo.EveryBy(s.Allowances, func(a Allowance) bool { return a.Covers(nodes) })
}

func (s Spare) less(nodes []*inventory.Node) Spare {
	rest := Spare{Nodes: s.Nodes - len(nodes), Allowances: slices.Clone(s.Allowances)}
	for i, a := range rest.Allowances {
		rest.Allowances[i].Left -= lo.SumBy(nodes, a.Share)
	}
	return rest
}

// thousandths is a whole number, so that sums of fractional CPUs come out exact.
func thousandths(quantity resource.Quantity) float64 {
	return math.Round(quantity.AsApproximateFloat64() * 1000)
}
