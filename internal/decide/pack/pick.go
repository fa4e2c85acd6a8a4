package pack

import (
	"slices"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Pick returns the units that should start now, from units in order. The first three rules of the order come first;
// among units that those leave equal it takes the most nodes, and of those as many as it can in groups.
func Pick(units []Unit, limits Limits) []Unit {
	limits = limits.clone()
	var picked []Unit
	for len(units) > 0 && limits.Cap.Free > 0 {
		size := 1
		for size < len(units) && units[size].Last().Rank.Class == units[0].Last().Rank.Class {
			size++
		}
		equals := units[:size]
		units = units[size:]
		filling := fill(equals, limits)
		limits.take(filling)
		picked = append(picked, filling...)
	}
	return picked
}

// fill packs units of one class, and returns the groups first.
func fill(equals []Unit, limits Limits) []Unit {
	byPool := lo.PartitionBy(equals, Unit.Pool)
	offers := lo.Map(byPool, func(units []Unit, _ int) offer { return offerOf(units, limits) })
	offered := map[*inventory.Node]bool{}
	room := limits.Cap.Free
	for i, grouped := range share(offers, room) {
		room -= grouped
		for _, u := range offers[i].units(grouped) {
			offered[u[0].Node] = true
		}
	}
	groups, singles := lo.FilterReject(
		lo.Filter(equals, func(u Unit, _ int) bool { return offered[u[0].Node] }),
		func(u Unit, _ int) bool { return len(u) > 1 },
	)
	return slices.Concat(groups, singles[:min(room, len(singles))])
}

// share decides how many nodes each pool gives in groups, so that the pools together fill the cap best.
func share(offers []offer, room int) []int {
	shares := lo.Map(offers, func(m offer, _ int) int { return best(m.totals, unlimited) })
	if lo.SumBy(offers, func(m offer) int { return slices.Max(m.totals) }) <= room {
		return shares
	}
	// totals[g] is the most nodes that the pools so far can offer with exactly g of them in groups.
	totals := []int{0}
	choices := make([][]int32, len(offers))
	for i, m := range offers {
		next := slices.Repeat([]int{impossible}, min(room+1, len(totals)+len(m.totals)-1))
		choices[i] = make([]int32, len(next))
		for own, given := range m.totals {
			if given == impossible {
				continue
			}
			after := next[own:]
			for before, total := range totals[:min(len(totals), len(after))] {
				if total+given > after[before] {
					after[before], choices[i][own+before] = total+given, int32(own)
				}
			}
		}
		totals = next
	}
	grouped := best(totals, room)
	for i := range slices.Backward(offers) {
		shares[i] = int(choices[i][grouped])
		grouped -= shares[i]
	}
	return shares
}

// best returns the largest number of grouped nodes among those that fill the room best.
func best(totals []int, room int) int {
	chosen := 0
	for grouped, total := range totals {
		if min(total, room) >= min(totals[chosen], room) {
			chosen = grouped
		}
	}
	return chosen
}
