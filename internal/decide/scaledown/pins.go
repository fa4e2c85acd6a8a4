package scaledown

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// stranded returns the pins whose every node is among those to remove.
func stranded(pins []inventory.Pin, remove []pack.Unit) []inventory.Pin {
	going := lo.Keyify(pack.Nodes(remove...))
	return lo.Filter(pins, func(pin inventory.Pin, _ int) bool {
		return pin.Stranded(func(n *inventory.Node) bool { return lo.HasKey(going, n) })
	})
}

// lastHosts returns the nodes to set back so that the plan might strand fewer pods: of each pod's nodes, the one that
// would go last. It leaves out those that have been set back already, to no avail.
func (s Plan) lastHosts() map[*inventory.Node]*corev1.Pod {
	if len(s.Stranded) == 0 {
		return nil
	}
	// The pick puts groups before single nodes of the same class, so the units must be put back in order.
	units := slices.SortedStableFunc(slices.Values(s.Remove), func(a, b pack.Unit) int { return a.Last().Rank.Compare(b.Last().Rank) })
	picks := lo.Filter(slices.Concat(units...), func(pick order.Pick, _ int) bool { return !pick.Named && order.CanSetBack(pick.Node) })
	place := map[*inventory.Node]int{}
	for i, pick := range picks {
		place[pick.Node] = i
	}
	last := map[*inventory.Node]*corev1.Pod{}
	for _, pin := range s.Stranded {
		hosts := lo.Filter(pin.Hosts(), func(n *inventory.Node, _ int) bool { return lo.HasKey(place, n) })
		// One node may be enough for several pods. If it is not, the next round finds out.
		if len(hosts) == 0 || slices.ContainsFunc(hosts, func(n *inventory.Node) bool { return last[n] != nil }) {
			continue
		}
		if n := lo.MaxBy(hosts, func(a, b *inventory.Node) bool { return place[a] > place[b] }); picks[place[n]].Rank.LastFor == nil {
			last[n] = pin.Pod
		}
	}
	return last
}
