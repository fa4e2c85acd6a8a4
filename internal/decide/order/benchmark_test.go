package order_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// BenchmarkInventoryAndOrder goes from objects in memory to the order. It leaves out reading them from the cluster.
func BenchmarkInventoryAndOrder(b *testing.B) {
	const podsPerNode = 20
	for _, nodes := range []int{500, 5000} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			cluster := ClusterOf(Pool("pool"))
			apps := nodes / 5
			for i := range apps {
				pdb := PDB(fmt.Sprint("pdb-", i), fmt.Sprint("app-", i))
				pdb.Status.DisruptionsAllowed = int32(i % 50)
				cluster.PDBs = append(cluster.PDBs, pdb)
			}
			for i := range nodes {
				options := traits{Zone(fmt.Sprint("zone-", i%3)), Priority(i % 7), Age(time.Duration(i) * time.Second)}
				for j := range podsPerNode {
					options = append(options, Running(Pod(App(fmt.Sprint("app-", (i+j)%apps)))))
				}
				cluster.Machines = append(cluster.Machines, NewMachine("pool", fmt.Sprint("node-", i), options...))
			}
			ctx, objects := CoreContext(), cluster.Objects()
			b.ReportAllocs()
			for b.Loop() {
				order.Sort(inventory.Build(ctx, objects, cluster.Settings, Now).Pools["pool"].Active, order.ByDisruptionCost)
			}
		})
	}
}
