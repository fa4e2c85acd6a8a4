package inventory

import "math"

// tally is one domain's count of the pods of a topology spread.
type tally struct {
	// now counts the pods that the scheduler sees, and staying those that are left once the moving ones have gone.
	now, staying int
}

// skew is a topology spread while some of its pods move.
type skew struct {
	// domains says how many domains have each tally.
	domains map[tally]int
	maxSkew int
	// fromZero means that there are fewer domains than minDomains. The scheduler then lets none rise above maxSkew.
	fromZero bool
	// successors is how many pods have yet to be placed.
	successors int
}

// holds reports whether, wherever the scheduler puts the successors, the spread is afterwards within its maxSkew, or no
// worse than it is now. With several successors it may say no where every outcome would do.
func (s skew) holds() bool {
	if s.fromZero || len(s.domains) == 0 {
		return true
	}
	highest, lowest, highestNow, lowestNow := 0, math.MaxInt, 0, math.MaxInt
	for d := range s.domains {
		highest, lowest = max(highest, d.staying+s.most(d)), min(lowest, d.staying+s.fewest(d))
		highestNow, lowestNow = max(highestNow, d.now), min(lowestNow, d.now)
	}
	return highest-lowest <= max(s.maxSkew, highestNow-lowestNow)
}

// least is what the scheduler measures each domain against, now and without the moving pods.
func (s skew) least() tally {
	if s.fromZero {
		return tally{}
	}
	least := tally{now: math.MaxInt, staying: math.MaxInt}
	for d := range s.domains {
		least = tally{now: min(least.now, d.now), staying: min(least.staying, d.staying)}
	}
	return least
}

// most is how many successors the domain can get. Each needs all other domains filled to within maxSkew of it first.
func (s skew) most(d tally) int {
	got := 0
	for got+1+s.toFillOthers(d, d.now+got+1-s.maxSkew) <= s.successors {
		got++
	}
	return got
}

// fewest is how many it must get, because the other domains may rise only to maxSkew above it.
func (s skew) fewest(d tally) int {
	got := 0
	for got+s.toFillOthers(d, d.now+got+s.maxSkew) < s.successors {
		got++
	}
	return got
}

// toFillOthers is how many pods bring all domains but one up to a level.
func (s skew) toFillOthers(but tally, level int) int {
	pods := -max(0, level-but.now)
	for d, alike := range s.domains {
		pods += alike * max(0, level-d.now)
	}
	return pods
}
