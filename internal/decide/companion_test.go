package decide_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/steering"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// besideStock is a world whose companion has both powers.
func besideStock(pool *v1.NodePool, machines ...*Machine) *world {
	w := worldOf(0, []*v1.NodePool{pool}, machines)
	w.Settings = inventory.SettingsFrom(marks.Settings{Companion: marks.Companion{Version: "test", OnCompletion: true, Floors: true}})
	return w
}

// settleHolds does as the companion until no hold moves.
func (w *world) settleHolds(afterEachPass func()) {
	for range 3 {
		keepers := namesOfNodes(w.decide().Keepers())
		for _, m := range w.Machines {
			lo.Ternary(slices.Contains(keepers, m.Claim.Name), marks.Hold, marks.Release)(m.Node)
		}
		afterEachPass()
	}
}

var _ = Describe("Beside stock", func() {
	machine := func(name string, options ...MachineOption) *Machine { return NewMachine("pool", name, options...) }
	floor := func(nodes string, options ...PoolOption) *v1.NodePool {
		return Pool("pool", append(options, Key(apis.MinNodesAnnotationKey, nodes))...)
	}
	job, grace := Pod(OnCompletion, Stamped), Grace(time.Hour)

	DescribeTable("a floor is kept by",
		func(w *world, want ...string) { Expect(namesOfNodes(w.decide().Keepers())).To(ConsistOf(want)) },
		Entry("the oldest of equals", besideStock(floor("1"), machine("a"), machine("b", Age(2*time.Hour))), "b"),
		Entry("a node that is held already", besideStock(floor("1"), machine("a"), machine("b", Held)), "b"),
		Entry("a busy node rather than an idle one", besideStock(floor("1"), machine("a"), machine("b", Busy)), "b"),
		Entry("both, until the busy one has its hold", besideStock(floor("1"), machine("a", Held), machine("b", Busy)), "a", "b"),
		Entry("the busy one alone after that", besideStock(floor("1"), machine("a", Held), machine("b", Busy, Held)), "b"),
		Entry("a node that its user protects", besideStock(floor("1"), machine("a", Busy), machine("b", DoNotDisrupt)), "b"),
		Entry("a node in service", besideStock(floor("1"), machine("a", NotReady, Busy), machine("b", Cordoned, Busy), machine("c")), "c"),
		Entry("one out of service too, where the others fall short", besideStock(floor("2"), machine("a", NotReady), machine("b")), "a", "b"),
		Entry("no drifted node", besideStock(floor("2"), machine("a", Drifted, Held), machine("b")), "b"),
		Entry("a drifted node while no drift may start", besideStock(floor("2", budgetFor(v1.DisruptionReasonDrifted, "0")), machine("a", Drifted), machine("b")), "a", "b"),
		Entry("the drifted nodes that the drift budget has no room for, those with jobs first",
			besideStock(floor("3", budgetFor(v1.DisruptionReasonDrifted, "1")), machine("a", Drifted, Working), machine("b", Drifted), machine("c", Drifted, Busy, DoNotDisrupt)), "a", "c"),
		Entry("a node that has only just emptied", besideStock(floor("1"), machine("a", Held, func(m *Machine) { m.Claim.Status.LastPodEventTime.Time = Now }), machine("b", Busy)), "a"),
		Entry("no node that is leaving or starting", besideStock(floor("3"), machine("a", Deleting), machine("b", stillStarting), machine("c")), "c"),
		Entry("all, if its value is unusable", besideStock(floor("two"), machine("a"), machine("b")), "a", "b"),
		Entry("none in a pool that gives up no node", besideStock(floor("1", ConsolidateAfter("Never")), machine("a"))),
		Entry("none in a static pool", besideStock(floor("1", Replicas(1)), machine("a"))),
		Entry("one large node where that is enough", besideStock(Pool("pool", Key(apis.MinResourcesAnnotationKey, "cpu=6")), machine("a"), machine("b", CPUs(8))), "b"),
	)

	It("holds enough nodes for the floors at every step, and in the end none too many", func() {
		Property(func(t *rapid.T, g Gomega) {
			nodes, cpus := rapid.IntRange(0, 5).Draw(t, "min-nodes"), rapid.IntRange(0, 30).Draw(t, "min cpu")
			traits := rapid.SliceOfN(rapid.SampledFrom([]MachineOption{Busy, Held, DoNotDisrupt, CPUs(2), CPUs(8), NotReady, Drifted}), 0, 3)
			w := besideStock(floor(strconv.Itoa(nodes), Key(apis.MinResourcesAnnotationKey, fmt.Sprint("cpu=", cpus))),
				lo.Times(rapid.IntRange(1, 8).Draw(t, "nodes"), func(i int) *Machine { return machine(fmt.Sprint("n", i), traits.Draw(t, "traits")...) })...)
			size := func(all []*inventory.Node) int {
				return lo.SumBy(all, func(n *inventory.Node) int { return int(n.Node.Status.Capacity.Cpu().Value()) })
			}
			serving := func(all []*inventory.Node) []*inventory.Node {
				return lo.Filter(all, func(n *inventory.Node, _ int) bool { return n.InService() && !n.Drifted() })
			}
			w.settleHolds(func() {
				all := serving(w.Inventory().Nodes)
				kept := lo.Filter(all, func(n *inventory.Node, _ int) bool { return n.Held || n.DisabledBy != "" })
				g.Expect(len(kept)).To(BeNumerically(">=", min(nodes, len(all))))
				g.Expect(size(kept)).To(BeNumerically(">=", min(cpus, size(all))))
			})
			d := w.decide()
			keepers := serving(d.Keepers())
			for _, n := range keepers {
				g.Expect(len(keepers)-1 < nodes || size(lo.Without(keepers, n)) < cpus).To(BeTrue(), "%s is not needed", n.Name())
			}
			for name, r := range reportsByName(d) {
				if r.Node.Drifted() {
					continue // Its answer is about drift.
				}
				forFloor := lo.Some(r.BlockerReasons(), []apis.Reason{apis.ReasonNodeGroupMinSizeReached, apis.ReasonMinimalResourceLimitExceeded})
				g.Expect(forFloor).To(Equal(slices.Contains(d.Keepers(), r.Node)), name)
			}
			pool := d.Inventory.Pools["pool"]
			drifted := lo.Filter(pool.Nodes, func(n *inventory.Node, _ int) bool { return n.Drifted() })
			unheld := lo.CountBy(drifted, func(n *inventory.Node) bool { return !n.Held })
			g.Expect(unheld).To(BeNumerically(">=", min(len(drifted), pool.Budget(v1.DisruptionReasonDrifted).Free())))
		})
	})

	DescribeTable("the blockers are",
		func(w *world, want ...apis.Reason) { Expect(w.reports()["a"].BlockerReasons()).To(ConsistOf(want)) },
		Entry("the job's, for its stamp and its hold", besideStock(Pool("pool"), machine("a", grace, Held, Running(job))), apis.ReasonAwaitingCompletion),
		Entry("the floor's, for its hold", besideStock(floor("1"), machine("a", Held)), apis.ReasonNodeGroupMinSizeReached),
		Entry("none for a floor whose hold could not be written", besideStock(floor("1"), machine("a"))),
		Entry("the user's too, for a timed protection under a stamp",
			besideStock(Pool("pool"), machine("a", Running(Pod(OnCompletion, Annotated(v1.DoNotDisruptAnnotationKey, "1h"), Stamped)))),
			apis.ReasonDoNotDisruptPod, apis.ReasonAwaitingCompletion),
		Entry("the companion's, for a hold whose job has ended", besideStock(Pool("pool"), machine("a", grace, Held)), apis.ReasonHeldByCompanion),
		Entry("the companion's, for a stamp past the deadline",
			besideStock(Pool("pool"), machine("a", grace, Drifted, ClosedFor(2*time.Hour, time.Hour), Running(job))), apis.ReasonHeldByCompanion),
		Entry("none for an unusable remove key", besideStock(Pool("pool", Replicas(0)), machine("a", OnClaim(apis.RemoveAnnotationKey, "yes")))),
		Entry("none of a group's", besideStock(Pool("pool", ByRack), machine("a", Rack("r")), machine("b", Rack("r"), DoNotDisrupt))),
	)

	DescribeTable("stamps and a hold are wanted for",
		func(m *Machine, stamps int, hold bool) {
			n := besideStock(Pool("pool"), m).Inventory().Nodes[0]
			Expect(decide.PodsToStamp(n)).To(HaveLen(stamps))
			Expect(decide.JobsNeedHold(n)).To(Equal(hold))
		},
		Entry("a job", machine("a", Working, Busy), 1, false),
		Entry("a job under a grace period", machine("a", Working, grace), 1, true),
		Entry("a pod that is not safe to evict", machine("a", grace, Running(Pod(Annotated(apis.SafeToEvictAnnotationKey, "false")))), 1, false),
		Entry("no job that has ended, and no daemon", machine("a", grace, Running(Pod(OnCompletion, Finished), Pod(OnCompletion, Daemon))), 0, false),
		Entry("no job past its deadline", machine("a", Working, grace, ClosedFor(2*time.Hour, time.Hour)), 0, false),
	)

	It("gives each drifted node of a floor its turn", func() {
		w := besideStock(floor("2", Budget("1")), machine("a", Drifted), machine("b", Drifted))
		keepersAfter := func(wait time.Duration) []string {
			return namesOfNodes(decide.Decide(inventory.Build(CoreContext(), w.Objects(), w.Settings, Now.Add(wait)), decide.Observed{}).Keepers())
		}
		Expect(append(keepersAfter(0), keepersAfter(5*time.Minute)...)).To(ConsistOf("a", "b"))
	})

	DescribeTable("a job is said to be unprotected",
		func(exposed bool, options ...MachineOption) {
			message := besideStock(Pool("pool"), machine("a", options...)).reports()["a"].Message()
			Expect(strings.Contains(message, "so Karpenter can evict default/a-0")).To(Equal(exposed), message)
		},
		Entry("without a stamp", true, Working),
		Entry("not with one", false, Running(job)),
		Entry("not where a hold stands in for it", false, Working, Held),
		Entry("with only a stamp, under a grace period", true, Running(job), grace),
		Entry("with only a hold, in a drain", true, Working, Held, Deleting),
	)

	It("names no node for a static scale-down, and closes none, since stock chooses", func() {
		w := besideStock(Pool("pool", Replicas(1)), machine("a", Working), machine("b", Busy))
		Expect(w.decide().Taints).To(BeEmpty())
		Expect(w.reports()["b"]).To(And(HaveField("Reason", apis.ReasonNotEvaluated), HaveField("Cause", decide.CauseNone)))
	})

	whenEmpty, elsewhere := Policy(v1.ConsolidationPolicyWhenEmpty), Selecting("gpu", "yes")
	DescribeTable("a steered node",
		func(stays bool, policy PoolOption, other *Machine, pending ...*corev1.Pod) {
			w := besideStock(Pool("pool", policy), machine("a", Working, Tainted(inventory.Steered, time.Minute)), other)
			objects := w.Objects()
			objects.Pods[""] = pending
			d := decide.Decide(inventory.Build(CoreContext(), objects, w.Settings, Now), decide.Observed{})
			Expect(d.Taints[d.Inventory.Nodes[0]]).To(Equal(lo.Ternary(stays, steering.Surplus, steering.None)))
		},
		Entry("stays so in a WhenEmpty pool", true, whenEmpty, machine("b", Busy)),
		Entry("reopens under another policy", false, Policy(v1.ConsolidationPolicyWhenEmptyOrUnderutilized), machine("b", Busy)),
		Entry("reopens for an unschedulable pod", false, whenEmpty, machine("b", Busy), Pod(Unschedulable)),
		Entry("stays so for one that could not use it", true, whenEmpty, machine("b", Busy), Pod(Unschedulable, elsewhere)),
		Entry("reopens while a busy node is drifted", false, whenEmpty, machine("b", Busy, Drifted)),
		Entry("reopens while a busy node drains", false, whenEmpty, machine("b", Busy, Deleting)),
		Entry("stays so while a node with only jobs is drifted", true, whenEmpty, machine("b", Working, Drifted)),
	)
})
