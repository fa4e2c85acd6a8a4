package pack

import (
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

const (
	// impossible stays negative whatever number of nodes is added to it.
	impossible = math.MinInt32
	// maxSteps bounds the search where nodes take different shares of an allowance, which is NP-hard.
	maxSteps = 20_000
)

// offer is what one pool can give of one class.
type offer struct {
	// totals[g] is the most nodes that it can give with exactly g of them in groups.
	totals []int
	// units returns the units that make up totals[grouped]. Any of the single nodes may be left out.
	units func(grouped int) []Unit
}

// offerOf returns the offer that some units of one pool and one class can make within the limits.
func offerOf(units []Unit, limits Limits) offer {
	pool, nodes := units[0].Pool(), Nodes(units...)
	spare := limits.spare(pool)
	budget := Allowance{
		Left:  float64(max(0, limits.budget(pool).Free)),
		Share: func(n *inventory.Node) float64 { return lo.Ternary(limits.Prepaid.Has(n), 0.0, 1) },
	}
	room := max(0, min(limits.Cap.Free, spare.Nodes, len(nodes)))
	// An allowance of which all nodes take the same share is just a count.
	var uneven []Allowance
	for _, a := range append(slices.Clip(spare.Allowances), budget) {
		switch each := a.Share(nodes[0]); {
		case a.Covers(nodes):
		case slices.ContainsFunc(nodes, func(n *inventory.Node) bool { return a.Share(n) != each }):
			uneven = append(uneven, a)
		case each > 0:
			room = int(max(0, min(float64(room), a.Left/each)))
		}
	}
	if len(uneven) > 0 {
		return searchedOffer(units, room, uneven)
	}
	return countedOffer(units, room)
}

// countedOffer solves the subset sum over the groups' sizes, preferring the groups that rank first.
func countedOffer(units []Unit, room int) offer {
	groups, singles := lo.FilterReject(units, func(u Unit, _ int) bool { return len(u) > 1 })
	// last[g] is the group that first completed a set of g nodes.
	last := slices.Repeat([]int{impossible}, min(room, Size(groups...))+1)
	last[0] = len(groups)
	reach := 0
	for i, group := range groups {
		reach = min(reach+len(group), len(last)-1)
		for grouped := reach; grouped >= len(group); grouped-- {
			if last[grouped] == impossible && last[grouped-len(group)] != impossible {
				last[grouped] = i
			}
		}
	}
	totals := lo.Map(last, func(group, grouped int) int {
		return lo.Ternary(group == impossible, impossible, min(room, grouped+len(singles)))
	})
	return offer{totals: totals, units: func(grouped int) []Unit {
		chosen := slices.Clone(singles[:totals[grouped]-grouped])
		for ; grouped > 0; grouped -= len(groups[last[grouped]]) {
			chosen = append(chosen, groups[last[grouped]])
		}
		return chosen
	}}
}

// searchedOffer tries subsets, the ones that rank first first. Where there are too many to try them all, the result is
// still within every limit, and no worse than taking the units in order.
func searchedOffer(units []Unit, room int, allowances []Allowance) offer {
	s := search{
		units:  units,
		left:   lo.Map(allowances, func(a Allowance, _ int) float64 { return a.Left }),
		totals: slices.Repeat([]int{impossible}, room+1),
		found:  make([][]Unit, room+1),
	}
	for _, u := range units {
		nodes := Nodes(u)
		s.amounts = append(s.amounts, lo.Map(allowances, func(a Allowance, _ int) float64 { return lo.SumBy(nodes, a.Share) }))
	}
	s.extend(nil, 0, 0, 0)
	return offer{totals: s.totals, units: func(grouped int) []Unit { return s.found[grouped] }}
}

type search struct {
	units []Unit
	// amounts has each unit's shares, in the order of those that are left.
	amounts [][]float64
	left    []float64
	totals  []int
	found   [][]Unit
	steps   int
}

func (s *search) extend(chosen []Unit, from, total, grouped int) {
	for i := from; i < len(s.units) && s.steps < maxSteps; i++ {
		s.steps++
		size := len(s.units[i])
		if s.spend(i, 1) && total+size < len(s.totals) {
			s.extend(append(chosen, s.units[i]), i+1, total+size, grouped+lo.Ternary(size > 1, size, 0))
		}
		s.spend(i, -1)
	}
	if total > s.totals[grouped] {
		s.totals[grouped], s.found[grouped] = total, slices.Clone(chosen)
	}
}

// spend takes a unit's shares, or gives them back, and reports whether none has run out.
func (s *search) spend(unit int, times float64) bool {
	for i, amount := range s.amounts[unit] {
		s.left[i] -= times * amount
	}
	return slices.Min(s.left) >= 0
}
