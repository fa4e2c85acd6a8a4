package steering_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/steering"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

const slots = 4

func jobs(count int) MachineOption {
	return func(m *Machine) {
		m.Pods = nil
		for range count {
			Running(Pod(OnCompletion, CPU("1")))(m)
		}
	}
}

// world plays passes over a cluster whose nodes hold four pods each. No pod of a node named pinned can move.
type world struct {
	Cluster
	memory  steering.Steering
	elapsed time.Duration
	changes int
	// seen is nil unless the passes are to know when each node last had a job.
	seen map[types.UID]decide.ObservedNode
}

func fitsIn(inv *inventory.Inventory) steering.Fits {
	return func(vacated, shunned []*inventory.Node) bool {
		room := 0
		for _, n := range inv.Nodes {
			if slices.Contains(vacated, n) && strings.HasPrefix(n.Name(), "pinned") {
				return false
			}
			if !slices.Contains(shunned, n) {
				room += lo.Ternary(slices.Contains(vacated, n), 0, slots) - len(n.Movable) - len(n.Completing)
			}
		}
		return room >= 0
	}
}

// after runs a pass every two seconds, and returns the nodes that are steered in the end.
func (w *world) after(period time.Duration) []string {
	var unwanted steering.Unwanted
	for end := w.elapsed + period; w.elapsed < end; w.elapsed += 2 * time.Second {
		inv := inventory.Build(CoreContext(), w.Objects(), w.Settings, Now.Add(w.elapsed))
		for _, n := range inv.Nodes {
			if w.seen != nil && len(n.Completing) > 0 {
				w.seen[n.Claim.UID] = decide.ObservedNode{LastJobAt: inv.Now}
			}
		}
		decisions := decide.Decide(inv, decide.Observed{Nodes: w.seen})
		unwanted = decisions.Taints
		w.memory.Revise(inv, unwanted, decisions.SteeringProspects(), fitsIn(inv))
		for i, n := range inv.Nodes {
			if want := unwanted[n].TaintMode(); want != n.TaintMode {
				Tainted(want, -w.elapsed)(w.Machines[i])
				w.changes++
			}
		}
	}
	return namesIn(unwanted)
}

var _ = Describe("Steering", func() {
	steered := Tainted(inventory.Steered, 0)

	DescribeTable("takes",
		func(want []string, nodePool *v1.NodePool, machines ...*Machine) {
			w := world{Cluster: ClusterOf(nodePool, machines...)}
			Expect(w.after(time.Minute)).To(ConsistOf(want))
		},
		Entry("the emptiest nodes that the others can stand in for", []string{"one"}, pool(),
			node("one", jobs(1)), node("two", jobs(2)), node("three", jobs(3))),
		Entry("a higher priority before an emptier node", []string{"three"}, pool(),
			node("one", jobs(1)), node("three", jobs(3), Priority(1))),
		Entry("only one of two nodes that are surplus because of each other", []string{"a"}, pool(),
			node("a", jobs(1)), node("b", jobs(1))),
		Entry("no node for the sake of an empty one", nil, pool(), node("job", jobs(1)), node("idle")),
		Entry("a node whose consolidateAfter is running", []string{"job"}, pool(ConsolidateAfter("1h")), node("job", jobs(1)), node("busy", Busy)),
		Entry("none under consolidateAfter: Never", nil, pool(ConsolidateAfter("Never")), node("job", jobs(1), steered), node("busy", Busy)),
		Entry("none in a static pool", nil, pool(Replicas(2)), node("job", jobs(1)), node("busy", Busy)),
		Entry("a node with other pods that fit elsewhere", []string{"mixed"}, pool(), node("mixed", jobs(1), Busy), node("busy", Busy)),
		Entry("not under WhenEmpty", nil, pool(Policy(v1.ConsolidationPolicyWhenEmpty)), node("mixed", jobs(1), Busy), node("busy", Busy)),
		Entry("a job that is do-not-disrupt too, but no node that stays protected", []string{"both"}, pool(),
			node("both", Running(Pod(OnCompletion, Protected))), node("disabled", Working, DoNotDisrupt), node("held", Working, Running(Pod(Protected)))),
		Entry("a group whole, idle members too", []string{"job", "idle"}, pool(ByRack),
			node("job", jobs(1), Rack("a")), node("idle", Rack("a")), node("busy", Busy)),
		Entry("no group for the sake of its own idle member", nil, pool(ByRack), node("job", jobs(1), Rack("a")), node("idle", Rack("a"))),
		Entry("none below the floor, counting empty nodes as gone", []string{"a"}, pool(Key(apis.MinNodesAnnotationKey, "2")),
			node("a", jobs(1)), node("b", jobs(1)), node("c", jobs(1)), node("idle")),
		Entry("none where the floor has since been raised", nil, pool(Key(apis.MinNodesAnnotationKey, "2")), node("a", jobs(1), steered), node("b", jobs(1))),
		Entry("a node whose jobs have ended, until it is overdue for removal", []string{"recent"}, pool(),
			node("recent", steered), node("stuck", Tainted(inventory.Steered, time.Hour))),
	)

	It("takes all surplus nodes but the last at once", func() {
		w := world{Cluster: ClusterOf(pool(), Alike(4, "pool", "n", jobs(1))...)}
		Expect(w.after(time.Second)).To(HaveLen(2))
		Expect(w.after(12 * time.Second)).To(HaveLen(3))
	})

	It("reaches a surplus node behind many whose pods cannot move", func() {
		w := world{Cluster: ClusterOf(pool(), append(Alike(15, "pool", "pinned", jobs(1)), node("free", jobs(2)))...)}
		Expect(w.after(time.Minute)).To(ConsistOf("free"))
	})

	It("reopens only as many as are needed again, the fullest first", func() {
		open := node("open", jobs(1))
		w := world{Cluster: ClusterOf(pool(), open, node("one", jobs(1), steered), node("two", jobs(2), steered))}
		jobs(4)(open)
		Expect(w.after(10 * time.Second)).To(ConsistOf("one", "two"))
		jobs(3)(open)
		Expect(w.after(time.Minute)).To(ConsistOf("one"))
	})

	It("reopens a node that is needed but for the moments in which a Job replaces its pods", func() {
		open := node("open")
		w := world{Cluster: ClusterOf(pool(), open, node("one", jobs(1), steered), node("two", jobs(2), steered))}
		for range 5 {
			jobs(1)(open)
			w.after(4 * time.Second)
			jobs(3)(open)
			w.after(8 * time.Second)
		}
		Expect(w.after(2 * time.Second)).To(ConsistOf("one"))
		Expect(w.changes).To(Equal(1))
	})

	It("sits out demand that keeps crossing the line", func() {
		for _, start := range []inventory.TaintMode{inventory.Open, inventory.Steered} {
			other := node("other")
			w := world{Cluster: ClusterOf(pool(), node("edge", jobs(1), Tainted(start, 0)), other)}
			for i := range 30 {
				jobs(3 + i%2)(other)
				w.after(8 * time.Second)
			}
			Expect(w.changes).To(BeZero())
		}
	})

	It("settles, for any steady demand and any start, on nodes that the rest can stand in for", func() {
		Property(func(t *rapid.T, g Gomega) {
			w := world{Cluster: ClusterOf(pool())}
			for i := range rapid.IntRange(1, 6).Draw(t, "nodes") {
				w.Machines = append(w.Machines, node(fmt.Sprint("n", i), jobs(rapid.IntRange(1, slots).Draw(t, "jobs")),
					Priority(rapid.IntRange(0, 1).Draw(t, "priority")),
					Tainted(rapid.SampledFrom([]inventory.TaintMode{inventory.Open, inventory.Steered}).Draw(t, "taint"), 0)))
			}
			settled := w.after(110 * time.Second)
			w.changes = 0
			w.after(40 * time.Second)
			g.Expect(w.changes).To(BeZero())
			demand := lo.SumBy(w.Machines, func(m *Machine) int { return len(m.Pods) })
			g.Expect(len(w.Machines)-len(settled)).To(Equal((demand+slots-1)/slots), "open nodes")
		})
	})
})
