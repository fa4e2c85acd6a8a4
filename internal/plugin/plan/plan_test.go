package plan

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"pgregory.net/rapid"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/fixture/seen"
)

var _ = Describe("The plan of a static pool", func() {
	forecast := func(pool *v1.NodePool, machines ...*Machine) *Forecast {
		return lo.Must(Static(seen.Snapshot(ClusterOf(pool, machines...)), "pool", int64(len(machines))))
	}

	It("says how each node would leave", func() {
		f := forecast(Pool("pool", Replicas(0)), NewMachine("pool", "empty"), NewMachine("pool", "busy", Busy), NewMachine("pool", "working", Working))
		Expect(lo.SliceToMap(f.Remove, func(r Removal) (string, Action) { return r.Node, r.Action })).To(Equal(
			map[string]Action{"empty": actionRemove, "busy": actionDrain, "working": actionWait}))
	})

	It("has a whole group wait for one member's job", func() {
		f := forecast(Pool("pool", Replicas(0), ByRack), NewMachine("pool", "a", Rack("x")), NewMachine("pool", "b", Rack("x"), Working))
		Expect(f.Remove).To(And(HaveLen(2), HaveEach(HaveField("Action", actionWait))))
	})

	It("says where a group stops the pool short", func() {
		f := forecast(Pool("pool", Replicas(1), ByRack), Alike(3, "pool", "n", Rack("x"))...)
		Expect(f.Remove).To(BeEmpty())
		Expect(f.Warnings).To(ContainElement(HavePrefix("The pool would stop at 3 nodes")))
	})

	It("accounts for each node and each zone, whatever the pool holds", func() {
		Property(func(t *rapid.T, g Gomega) {
			option := rapid.SampledFrom([]MachineOption{Busy, Working, DoNotDisrupt, Priority(9), Rack("x"), Rack("y"), Zone(ZoneB), Drifted})
			machines := lo.Times(rapid.IntRange(1, 8).Draw(t, "nodes"), func(i int) *Machine {
				return NewMachine("pool", fmt.Sprint("n", i), rapid.SliceOfN(option, 0, 3).Draw(t, "options")...)
			})
			replicas := rapid.IntRange(0, len(machines)).Draw(t, "replicas")
			f := forecast(Pool("pool", Replicas(replicas), ByRack), machines...)
			g.Expect(f.Keep).To(HaveLen(len(machines) - len(f.Remove)))
			g.Expect(len(f.Keep)).To(BeNumerically(">=", replicas))
			g.Expect(f.StopsShort).To(lo.Ternary(len(f.Keep) > replicas, Not(BeEmpty()), BeEmpty()))
			g.Expect(lo.OmitByValues(f.Zones.After, []int{0})).To(Equal(lo.CountValuesBy(f.Keep, func(p Placed) string { return p.Zone })))
		})
	})
})

var _ = Describe("The plan of a dynamic pool", func() {
	It("lists the nodes by their priority, and apart from those that are leaving", func(ctx context.Context) {
		s := seen.Snapshot(ClusterOf(Pool("pool"), NewMachine("pool", "a", Busy, Consolidatable),
			NewMachine("pool", "b", Busy, Consolidatable, Priority(9)), NewMachine("pool", "c", Deleting)))
		l := lo.Must(lineupOf(ctx, s, "pool"))
		Expect(l.Remove).To(HaveExactElements(HaveField("Node", "b"), HaveField("Node", "a")))
		Expect(l.Underway).To(ConsistOf(HaveField("Node", "c")))
	})
})
