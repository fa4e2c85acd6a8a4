package plugin

import (
	"fmt"
	"io"
	"syscall"
	"testing"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/labels"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/plan"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/status"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/why"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/fixture/seen"
)

const largeNodes, podsPerNode, apps = 5000, 20, 500

// large has 5,000 nodes with 20 pods each, dealt out to the pools in turn. Of 500 apps, a tenth have a PDB that allows
// nothing, and a fifth of the nodes have a protected pod.
func large(pools []*v1.NodePool, vary func(i int, m *Machine)) cluster.Contents {
	c := Cluster{Pools: pools}
	for app := range apps {
		pdb := PDB(fmt.Sprint("app", app), fmt.Sprint("app", app))
		pdb.Status.DisruptionsAllowed = int32(app % 10)
		c.PDBs = append(c.PDBs, pdb)
	}
	for i := range largeNodes {
		m := NewMachine(pools[i%len(pools)].Name, fmt.Sprint("node", i), Zone([]string{ZoneA, ZoneB, ZoneC}[i%3]), Condition(apis.ConditionTypeDisruptionBlocked))
		for j := range podsPerNode {
			Running(Pod(OfReplicaSet, App(fmt.Sprint("app", (i*podsPerNode+j)%apps))))(m)
		}
		if i%5 == 0 {
			Protected(m.Pods[1])
		}
		vary(i, m)
		c.Machines = append(c.Machines, m)
	}
	return seen.Extended(c, marks.Settings{})
}

func largeStatic() cluster.Contents {
	return large([]*v1.NodePool{Pool("pool", Replicas(largeNodes))}, func(int, *Machine) {})
}

// largeDynamic has eight pools with a budget and a floor, every other in racks of five. A third of the nodes have
// drifted and a seventh run a job. In every other rack no pod has a PDB, so that some nodes are free to go.
func largeDynamic() cluster.Contents {
	const poolCount, rackSize = 8, 5
	pools := lo.Times(poolCount, func(i int) *v1.NodePool {
		pool := Pool(fmt.Sprint("pool", i), Budget("10%"), Key(apis.MinNodesAnnotationKey, "100"))
		if i%2 == 0 {
			ByRack(pool)
		}
		return pool
	})
	return large(pools, func(i int, m *Machine) {
		rack := i / (poolCount * rackSize)
		Rack(fmt.Sprint("rack", rack))(m)
		Consolidatable(m)
		if rack%3 == 0 {
			Drifted(m)
		}
		if rack%2 == 0 {
			for _, pod := range m.Pods {
				App("free")(pod)
				clear(pod.Annotations)
			}
		}
		if i%7 == 0 {
			OnCompletion(m.Pods[2])
		}
	})
}

// BenchmarkRender measures all that follows the fetch: the inventory, the decision and the printing.
func BenchmarkRender(b *testing.B) {
	whyAll := func(s *cluster.Snapshot) (print.Result, error) {
		return why.Answer(s, cluster.Selection{Selector: labels.Everything(), All: true})
	}
	planHalf := func(s *cluster.Snapshot) (print.Result, error) { return plan.Static(s, "pool", largeNodes) }
	halved := func() cluster.Contents { return largeStatic().WithReplicas("pool", largeNodes/2) }
	statusOf := func(s *cluster.Snapshot) (print.Result, error) { return status.Of(s), nil }
	b.Run("why/static", func(b *testing.B) { render(b, largeStatic, whyAll) })
	b.Run("why/dynamic", func(b *testing.B) { render(b, largeDynamic, whyAll) })
	b.Run("plan/static", func(b *testing.B) { render(b, halved, planHalf) })
	b.Run("status/static", func(b *testing.B) { render(b, largeStatic, statusOf) })
	b.Run("status/dynamic", func(b *testing.B) { render(b, largeDynamic, statusOf) })
}

func render(b *testing.B, build func() cluster.Contents, command func(*cluster.Snapshot) (print.Result, error)) {
	contents := build()
	for _, f := range []print.Format{print.Text, print.JSON} {
		b.Run(string(lo.CoalesceOrEmpty(f, "text")), func(b *testing.B) {
			b.ReportAllocs()
			before := userTime()
			for b.Loop() {
				lo.Must0(f.Print(io.Discard, lo.Must(command(contents.Build(b.Context(), cluster.AsFound)))))
			}
			b.ReportMetric(float64(userTime()-before)/float64(b.N), "user-ns/op")
		})
	}
}

// userTime includes the garbage collector's threads. Other work on the machine changes it less than the elapsed time.
func userTime() time.Duration {
	var usage syscall.Rusage
	lo.Must0(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano())
}
