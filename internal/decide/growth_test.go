package decide_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/explain/avoidable"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// shape makes a world of one pool with that many nodes.
type shape func(nodes int) *world

func shapeOf(pool []PoolOption, machine ...MachineOption) shape {
	return func(nodes int) *world {
		pools := []*v1.NodePool{Pool("pool", append([]PoolOption{Budget("100%")}, pool...)...)}
		return worldOf(0, pools, Alike(nodes, "pool", "n", machine...))
	}
}

func atomicWith(options ...PoolOption) []PoolOption {
	return append(options, Key(apis.AtomicScaleDownAnnotationKey, "true"))
}

func (s shape) then(change func(*world)) shape {
	return func(nodes int) *world {
		w := s(nodes)
		change(w)
		return w
	}
}

// everyOther changes half of the machines.
func everyOther(option MachineOption) func(*world) {
	return func(w *world) {
		for i := 0; i < len(w.Machines); i += 2 {
			option(w.Machines[i])
		}
	}
}

// cycle does all the pure work of one pass, from the objects to the words.
func (w *world) cycle() {
	d := w.decide()
	reports := explain.Reports(d)
	for _, r := range reports {
		r.Message()
		r.Gist()
		r.Conditions(Now)
	}
	explain.PoolBlockers(d, reports)
	avoidable.Charges(avoidable.Suspects(reports))
}

func (w *world) bytesPerCycle() float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	w.cycle()
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc - before.TotalAlloc)
}

var closedLately = Tainted(inventory.Closed, time.Minute)

func capOfOne(w *world)   { w.Cap = 1 }
func oneTooMany(w *world) { Replicas(len(w.Machines) - 1)(w.Pools[0]) }

func stuckDraining(m *Machine) {
	m.Pods = nil
	deletedFor(time.Hour)(m)
}

var shapes = []struct {
	name  string
	build shape
}{
	{"ordinary", shapeOf(nil, Working)},
	{"atomic", shapeOf(atomicWith(), Working)},
	{"atomic drifted", shapeOf(atomicWith(), Working, Drifted)},
	{"atomic closed", shapeOf(atomicWith(), Working, Drifted, closedLately)},
	{"atomic shrinking to 0", shapeOf(atomicWith(Replicas(0)), Working, closedLately)},
	{"atomic unable to shrink", shapeOf(atomicWith(Replicas(1)), Working).then(oneTooMany)},
	{"atomic paced", shapeOf(atomicWith(ZoneByZone), Working, Drifted, closedLately)},
	{"atomic all leaving", shapeOf(atomicWith(Replicas(0)), Working, deletedFor(time.Hour)).then(capOfOne)},
	{"ordinary paced", shapeOf([]PoolOption{ZoneByZone}, Working, Drifted).then(everyOther(Zone(ZoneB))).then(everyOther(closedLately))},
	{"ordinary behind a full cap", shapeOf(nil, Working).then(everyOther(stuckDraining)).then(capOfOne)},
	{"ordinary behind a full budget", shapeOf([]PoolOption{Budget("1")}, Working, Drifted).then(everyOther(NotReady))},
	{"atomic half leaving", shapeOf(atomicWith(), Working, Drifted).then(everyOther(disruptedFor(v1.DisruptionReasonDrifted, time.Hour)))},
	{"atomic half NotReady", shapeOf(atomicWith(), Drifted).then(everyOther(NotReady))},
	{"atomic with fresh marks", shapeOf(atomicWith(), ConditionFor(v1.ConditionTypeDrifted, time.Second))},
	{"atomic with no place to go", shapeOf(atomicWith(), Busy, Drifted).then(func(w *world) {
		verdict := decide.Verdict{Finding: decide.NoMatchingNode, Pods: []types.NamespacedName{{Namespace: "default", Name: "n0-0"}}, Count: 1}
		for _, m := range w.Machines {
			w.observed.Nodes[m.Claim.UID] = decide.ObservedNode{Consolidation: verdict, Drift: verdict}
		}
	})},
	{"atomic with booting replacements", shapeOf(atomicWith(), disruptedFor(v1.DisruptionReasonDrifted, time.Hour)).then(func(w *world) {
		replacements := Alike(len(w.Machines), "other", "new", stillStarting)
		names := lo.Map(replacements, func(m *Machine, _ int) string { return m.Claim.Name })
		for _, m := range w.Machines {
			w.observed.Nodes[m.Claim.UID] = decide.ObservedNode{Replacements: names, Drain: decide.Drain{Watched: true}}
		}
		w.Machines = append(w.Machines, replacements...)
	})},
	{"racks of four", shapeOf([]PoolOption{ByRack}, Drifted).then(func(w *world) {
		for i, m := range w.Machines {
			Rack(fmt.Sprint(i / 4))(m)
		}
	})},
}

var _ = Describe("What a cycle allocates grows no faster than the nodes, in a pool that is", func() {
	for _, s := range shapes {
		It(s.name, func() {
			// The margin is for maps and slices, which grow in steps.
			Expect(s.build(2000).bytesPerCycle() / s.build(250).bytesPerCycle()).To(BeNumerically("<", 8*1.3))
		})
	}
})

var _ = It("A member of a large group lists the first hundred others that keep it, and counts the rest", func() {
	reports := shapeOf(atomicWith(), Working)(150).reports()
	for _, name := range []string{"n0", "n99"} {
		b, _ := lo.Find(reports[name].Blockers, func(b decide.Blocker) bool { return b.Reason == apis.ReasonAtomicScaleDownFailed })
		Expect(b.Brief).To(HaveSuffix("(+148 more)"))
		Expect(b.Objects).To(And(HaveLen(100), Not(ContainElement(HaveField("String()", name)))))
		Expect(b.Unlisted).To(Equal(49))
	}
})

// BenchmarkCycle gives the time for each node, which should be about the same at both sizes.
func BenchmarkCycle(b *testing.B) {
	for _, s := range shapes {
		for _, nodes := range []int{500, 5000} {
			b.Run(fmt.Sprintf("%s/%d", s.name, nodes), func(b *testing.B) {
				w := s.build(nodes)
				b.ReportAllocs()
				for b.Loop() {
					w.cycle()
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*nodes), "ns/node")
			})
		}
	}
}
