package pack

import (
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

const (
	// impossible stays negative whatever number of nodes is added to it.
	impossible = math.MinInt32
	// maxSteps bounds the search under a floor of resources, which is NP-hard where nodes differ in size.
	maxSteps = 20_000
)

// menu is what one pool can give of one class.
type menu struct {
	// totals[g] is the most nodes that it can give with exactly g of them in groups.
	totals []int
	// units returns those nodes. Any of the single ones may be left out.
	units func(grouped int) []Unit
}

func menuOf(units []Unit, room int, spare Spare) menu {
	room = max(0, min(room, spare.Nodes, Size(units...)))
	nodes := Nodes(units...)
	for name, available := range spare.Resources {
		each := amount(nodes[:1], name)
		if slices.ContainsFunc(nodes, func(n *inventory.Node) bool { return thousandths(n.Capacity(name)) != each }) {
			return searchedMenu(units, room, spare)
		}
		if each > 0 {
			room = int(min(float64(room), available/each))
		}
	}
	return countedMenu(units, room)
}

// countedMenu solves the subset sum over the groups' sizes, preferring the groups that rank first.
func countedMenu(units []Unit, room int) menu {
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
	return menu{totals: totals, units: func(grouped int) []Unit {
		chosen := slices.Clone(singles[:totals[grouped]-grouped])
		for ; grouped > 0; grouped -= len(groups[last[grouped]]) {
			chosen = append(chosen, groups[last[grouped]])
		}
		return chosen
	}}
}

// searchedMenu tries subsets, the ones that rank first first. Where there are too many to try them all, the result is
// still within every limit, and no worse than taking the units in order.
func searchedMenu(units []Unit, room int, spare Spare) menu {
	names := lo.Keys(spare.Resources)
	s := search{
		units:  units,
		left:   lo.Map(names, func(name corev1.ResourceName, _ int) float64 { return spare.Resources[name] }),
		totals: slices.Repeat([]int{impossible}, room+1),
		found:  make([][]Unit, room+1),
	}
	for _, u := range units {
		nodes := Nodes(u)
		s.amounts = append(s.amounts, lo.Map(names, func(name corev1.ResourceName, _ int) float64 { return amount(nodes, name) }))
	}
	s.extend(nil, 0, 0, 0)
	return menu{totals: s.totals, units: func(grouped int) []Unit { return s.found[grouped] }}
}

type search struct {
	units []Unit
	// amounts has each unit's resources, in the order of those that are left.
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

// spend takes a unit's resources, or gives them back, and reports whether none has run out.
func (s *search) spend(unit int, times float64) bool {
	for i, amount := range s.amounts[unit] {
		s.left[i] -= times * amount
	}
	return slices.Min(s.left) >= 0
}
