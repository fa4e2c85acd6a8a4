package pack_test

import (
	"fmt"
	"testing"

	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// BenchmarkPick packs 5,000 equal nodes in 500 groups of 5 to 15. It includes the sort, and leaves out the inventory.
func BenchmarkPick(b *testing.B) {
	for _, shape := range []struct {
		name       string
		pools, cap int
		floor      string
	}{
		{"one-pool", 1, 0, "cpu=0"},
		{"ten-pools-under-a-cap", 10, 2501, "cpu=0"},
		{"mixed-sizes-above-a-floor", 1, 0, "cpu=10000"},
	} {
		b.Run(shape.name, func(b *testing.B) {
			var cluster Cluster
			cluster.Cap = shape.cap
			for i := range shape.pools {
				cluster.Pools = append(cluster.Pools, Pool(fmt.Sprint("pool", i), ByRack, Key(apis.MinResourcesAnnotationKey, shape.floor)))
			}
			for i := range 500 {
				size, cpus := 10+(i/2%6)*(1-i%2*2), 4
				if shape.floor != "cpu=0" {
					cpus += i % 3 * 4
				}
				rack := fmt.Sprint("rack", i, "-")
				cluster.Machines = append(cluster.Machines, Alike(size, fmt.Sprint("pool", i%shape.pools), rack, Rack(rack), CPUs(cpus))...)
			}
			inv := cluster.Inventory()
			limits := limitsOf(inv)
			for b.Loop() {
				pack.Pick(pack.Units(inv.Nodes, order.ByDisruptionCost), limits)
			}
		})
	}
}
