package order

import (
	"cmp"
	"slices"
	"strings"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Pick is a node in its place in the order.
type Pick struct {
	*inventory.Node
	Rank Rank
	// zoneSize is the size of the node's zone at its turn, if that put it ahead of a node of equal rank.
	zoneSize int
}

// Sort returns the nodes in the order in which they should go.
func Sort(nodes []*inventory.Node, method Method) []Pick {
	picks := make([]Pick, len(nodes))
	for i, n := range nodes {
		picks[i] = Pick{Node: n, Rank: method.Rank(n)}
	}
	slices.SortFunc(picks, func(a, b Pick) int {
		if byRank := a.Rank.Compare(b.Rank); byRank != 0 {
			return byRank
		}
		return newestFirst(a, b)
	})
	taken := map[zone]int{}
	for rest := picks; len(rest) > 0; {
		equals := 1
		for equals < len(rest) && rest[equals].Rank.Compare(rest[0].Rank) == 0 {
			equals++
		}
		balanceZones(rest[:equals], taken)
		rest = rest[equals:]
	}
	return picks
}

func newestFirst(a, b Pick) int {
	return cmp.Or(
		b.Claim.CreationTimestamp.Compare(a.Claim.CreationTimestamp.Time),
		strings.Compare(a.Claim.Name, b.Claim.Name),
	)
}

type zone struct {
	pool *inventory.Pool
	name string
}

// queue holds one zone's nodes of equal rank, newest first.
type queue struct {
	// size is the number of nodes, of any rank, that the pool still has in the zone.
	size  int
	picks []Pick
}

// balanceZones reorders nodes of equal rank so that each comes from the zone that is fullest at its turn. A comparison
// function cannot do that: every pick changes the counts.
func balanceZones(equals []Pick, taken map[zone]int) {
	var queues []*queue
	byZone := map[zone]*queue{}
	for _, pick := range equals {
		z := zone{pool: pick.Pool, name: pick.Zone}
		if byZone[z] == nil {
			byZone[z] = &queue{}
			if z.pool != nil {
				byZone[z].size = max(0, z.pool.Zones[z.name]-taken[z])
			}
			queues = append(queues, byZone[z])
		}
		byZone[z].picks = append(byZone[z].picks, pick)
		taken[z]++
	}
	for i := range equals {
		fullest := slices.MinFunc(queues, func(a, b *queue) int {
			return cmp.Or(cmp.Compare(b.size, a.size), newestFirst(a.picks[0], b.picks[0]))
		})
		equals[i] = fullest.picks[0]
		if slices.ContainsFunc(queues, func(q *queue) bool { return q.size < fullest.size }) {
			equals[i].zoneSize = fullest.size
		}
		fullest.size, fullest.picks = max(0, fullest.size-1), fullest.picks[1:]
		queues = slices.DeleteFunc(queues, func(q *queue) bool { return len(q.picks) == 0 })
	}
}
