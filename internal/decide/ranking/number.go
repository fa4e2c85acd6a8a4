package ranking

import (
	"cmp"
	"slices"
)

const (
	// Ranks lie between lowest and 0, so that a pod without one is deleted last. Without its gate core counts a deletion
	// cost towards a pod's disruption cost, and at this size that is an eighth of a pod.
	lowest int32 = -1 << 24
	// spacing leaves room for later nodes between two that are numbered together.
	spacing int32 = 1 << 10
)

// number returns rising ranks for a list, and keeps as many as it can of the present ones. Nil stands for none.
func number(present []*int32) []int32 {
	ranks, below, from := make([]int32, len(present)), lowest, 0
	for _, kept := range append(longestRise(present), len(present)) {
		above := int32(0)
		if kept < len(present) {
			above, ranks[kept] = *present[kept], *present[kept]
		}
		if !spread(ranks[from:kept], below, above) {
			spread(ranks, lowest, 0)
			break
		}
		below, from = above, kept+1
	}
	return ranks
}

// spread fills in rising ranks between two others, and reports whether there is room for them.
func spread(ranks []int32, below, above int32) bool {
	count := int32(len(ranks))
	step := min(spacing, (above-below)/(count+1))
	first := below + (above-below-step*(count-1))/2
	// At either end of the list, stay near the others. Halving the room each time would soon use it up.
	if below == lowest && above != 0 {
		first = above - step*count
	} else if below != lowest && above == 0 {
		first = below + step
	}
	for i := range ranks {
		ranks[i] = first + step*int32(i)
	}
	return step > 0
}

// longestRise returns the positions of a longest strictly rising selection of the usable ranks.
func longestRise(ranks []*int32) []int {
	// ends has, for each length, the position of the lowest rank that ends a selection so long.
	var ends []int
	before := make([]int, len(ranks))
	for i, rank := range ranks {
		if rank == nil || *rank <= lowest || *rank >= 0 {
			continue
		}
		length, _ := slices.BinarySearchFunc(ends, *rank, func(end int, rank int32) int { return cmp.Compare(*ranks[end], rank) })
		if length > 0 {
			before[i] = ends[length-1]
		}
		if length == len(ends) {
			ends = append(ends, i)
		}
		ends[length] = i
	}
	for length := len(ends) - 1; length > 0; length-- {
		ends[length-1] = before[ends[length]]
	}
	return ends
}
