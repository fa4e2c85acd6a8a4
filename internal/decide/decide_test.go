package decide_test

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/steering"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A decision", func() {
	// The specs are about machine a0.
	alone := func(pool *v1.NodePool, options ...MachineOption) *world {
		return worldOf(0, []*v1.NodePool{pool}, Alike(1, "pool", "a", options...))
	}
	pool := func(options ...PoolOption) *v1.NodePool { return Pool("pool", options...) }
	within := func(limit int, p *v1.NodePool, machines ...[]*Machine) *world {
		return worldOf(limit, []*v1.NodePool{p}, machines...)
	}
	expired := func(m *Machine) { m.Claim.Spec.ExpireAfter = v1.MustParseNillableDuration("30m") }

	DescribeTable("has a cause and a step for a node that is",
		func(cause decide.Cause, step decide.Step, w *world) {
			Expect(w.reports()["a0"]).To(And(HaveField("Cause", cause), HaveField("Step", step)))
		},
		Entry("empty", decide.CauseEmpty, decide.Start, alone(pool())),
		Entry("empty, under a budget of 0", decide.CauseEmpty, decide.Keep, alone(pool(Budget("0")))),
		Entry("empty, at a floor", decide.CauseNone, decide.Keep, alone(pool(Key(apis.MinNodesAnnotationKey, "1")))),
		Entry("still starting", decide.CauseNone, decide.Keep, alone(pool(), stillStarting)),
		Entry("busy, and not simulated", decide.CauseNone, decide.Keep, alone(pool(), Busy)),
		Entry("busy, and spare", decide.CauseUnderutilized, decide.Start, alone(pool(), Busy).answer("a", coreAgrees)),
		Entry("only running jobs", decide.CauseNone, decide.Keep, alone(pool(), Working)),
		Entry("running jobs, and steered", decide.CauseEmpty, decide.Steer, alone(pool(), Working, Tainted(inventory.Steered, time.Minute))),
		Entry("drifted", decide.CauseDrifted, decide.Start, alone(pool(), Busy, Drifted)),
		Entry("drifted, with jobs", decide.CauseDrifted, decide.Close, alone(pool(), Working, Drifted)),
		Entry("drifted, with jobs, and protected", decide.CauseDrifted, decide.Keep, alone(pool(), Working, Drifted, DoNotDisrupt)),
		Entry("drifted in a static pool", decide.CauseDrifted, decide.Start, alone(pool(Replicas(1)), Drifted)),
		Entry("needed for replicas", decide.CauseNone, decide.Keep, alone(pool(Replicas(1)))),
		Entry("above replicas, even if protected", decide.CauseScaledDown, decide.Start, alone(pool(Replicas(0)), DoNotDisrupt)),
		Entry("above replicas, with jobs", decide.CauseScaledDown, decide.Close, alone(pool(Replicas(0)), Working)),
		Entry("starting, in a group that is closed", decide.CauseScaledDown, decide.Close,
			within(0, pool(Replicas(0), ByRack), Alike(1, "pool", "a", Rack("r"), stillStarting), Alike(1, "pool", "b", Rack("r"), Working))),
		Entry("waiting for its replacement", decide.CauseDrifted, decide.Prepare, alone(pool(), disruptedFor(v1.DisruptionReasonDrifted, time.Second))),
		Entry("being repaired", decide.CauseUnhealthy, decide.Finish, alone(pool(), disruptedFor(core.Unhealthy, time.Second), Deleting)),
		Entry("deleted for its age", decide.CauseExpired, decide.Finish, alone(pool(), expired, Deleting)),
		Entry("deleted before it expired", decide.CauseDeleted, decide.Finish, alone(pool(), expired, deletedFor(45*time.Minute))),
		Entry("deleted with its pool", decide.CauseDeleted, decide.Finish, alone(Pool("other"), Deleting)),
		Entry("of a committed group", decide.CauseScaledDown, decide.Finish, alone(pool(Replicas(0), Key(marks.RemovingAnnotationKey, "a0")))),
	)

	It("steers the nodes of a static pool that wait for the cap, and no others", func() {
		w := within(1, pool(Replicas(2)), Alike(6, "pool", "a", Busy))
		Expect(lo.CountValuesBy(lo.Values(w.reports()), func(r explain.Report) decide.Step { return r.Step })).
			To(Equal(map[decide.Step]int{decide.Start: 1, decide.Steer: 3, decide.Keep: 2}))
		Expect(lo.Values(w.decide().Taints)).To(Equal(slices.Repeat([]steering.Cause{steering.Queued}, 3)))
		w.Cap = 0
		Expect(w.decide().Taints).To(BeEmpty())
	})

	It("leaves a queued node its taint when its turn comes", func() {
		Expect(alone(pool(Replicas(0)), Busy, Tainted(inventory.Steered, time.Minute)).decide().Taints).To(HaveLen(1))
	})

	It("blames the member that is being repaired, and not replicas, for a static group that stays", func() {
		w := within(0, pool(Replicas(0), ByRack), Alike(2, "pool", "a", Rack("r")),
			Alike(1, "pool", "b", Rack("r"), disruptedFor(core.Unhealthy, time.Second)))
		Expect(w.reports()["a0"].BlockerReasons()).To(ConsistOf(apis.ReasonAtomicScaleDownFailed))
		Replicas(1)(w.Pools[0])
		Expect(w.reports()["a0"].BlockerReasons()).To(ConsistOf(apis.ReasonNodeGroupMinSizeReached))
	})

	It("calls no member of a group eligible before core has simulated it, though repair is watching another", func() {
		w := within(0, pool(ByRack), Alike(2, "pool", "a", Rack("r"), Busy))
		w.observe("a1", func(o *decide.ObservedNode) { o.Unhealthy = corev1.NodeReady })
		Expect(w.reports()["a0"].Reason).To(Equal(apis.ReasonNotEvaluated))
	})

	It("names a CapacityBuffer even in a pool that never consolidates, since the node would stay for it", func() {
		w := alone(pool(ConsolidateAfter("Never")))
		w.observe("a0", func(o *decide.ObservedNode) { o.Buffered = true })
		Expect(w.reports()["a0"].BlockerReasons()).To(ConsistOf(apis.ReasonConsolidationDisabled, apis.ReasonCapacityBuffer))
	})

	It("names the pods of a WhenEmpty pool that never consolidates, for the same reason", func() {
		w := alone(pool(ConsolidateAfter("Never"), Policy(v1.ConsolidationPolicyWhenEmpty)), Busy)
		Expect(w.reports()["a0"].BlockerReasons()).To(ConsistOf(apis.ReasonConsolidationDisabled, apis.ReasonNotEmpty))
	})

	It("gives another pool the place under the cap that a paced pool cannot use", func() {
		w := worldOf(2, []*v1.NodePool{pool(pausing("10m"), Budget("2")), Pool("other")},
			Alike(1, "pool", "a", Busy, Drifted, Priority(2)), Alike(1, "pool", "b", Busy, Drifted, Priority(1)), Alike(1, "other", "c", Busy, Drifted))
		SetTurn(w.Pools[0], &marks.Turn{Since: Now.Add(-time.Minute), Size: 2, Done: 1})
		Expect(w.starting()).To(ConsistOf("a0", "c0"))
	})

	It("names the floor on a member that is still starting, but not on such a node by itself", func() {
		w := within(0, pool(ByRack, Key(apis.MinNodesAnnotationKey, "3"), Key(apis.MinResourcesAnnotationKey, "cpu=100")),
			Alike(1, "pool", "started", Rack("r")), Alike(1, "pool", "member", Rack("r"), stillStarting), Alike(1, "pool", "single", stillStarting))
		Expect(w.reports()["member0"].BlockerReasons()).To(ConsistOf(
			apis.ReasonNotInitialized, apis.ReasonNodeGroupMinSizeReached, apis.ReasonMinimalResourceLimitExceeded))
		Expect(w.reports()["single0"].BlockerReasons()).To(ConsistOf(apis.ReasonNotInitialized))
	})

	DescribeTable("names limits.nodes during a scale-down only if it will still keep a drifted node afterwards",
		func(limit int, want ...apis.Reason) {
			pools := []*v1.NodePool{Pool("pool", Replicas(1), NodeLimit(limit))}
			w := worldOf(0, pools, Alike(1, "pool", "stays", Drifted), Alike(1, "pool", "goes", Priority(1)))
			Expect(w.reports()["stays0"].BlockerReasons()).To(Equal(want))
		},
		Entry("a limit at the replicas", 1, apis.ReasonNodeLimitReached, apis.ReasonScaleDownInProgress),
		Entry("a limit that only the surplus fills", 2, apis.ReasonScaleDownInProgress),
	)

	DescribeTable("advises to wait for a schedule only if that helps",
		func(until time.Time, p *v1.NodePool) {
			Expect(within(0, p, Alike(3, "pool", "a", Rack("r"))).reports()["a0"].Blockers).To(ConsistOf(HaveField("Until", BeTemporally("==", until))))
		},
		Entry("a freeze", Now.Add(time.Hour), pool(budgetForAnHour("0"))),
		Entry("a group that fits afterwards", Now.Add(time.Hour), pool(ByRack, Budget("3"), budgetForAnHour("1"))),
		Entry("a group that is too large afterwards too", time.Time{}, pool(ByRack, Budget("2"), budgetForAnHour("1"))),
	)

	Context("with core's verdict", func() {
		noPlaceFor := func(pod string) decide.Verdict {
			return decide.Verdict{Finding: decide.NoMatchingNode, Pods: []types.NamespacedName{{Namespace: metav1.NamespaceDefault, Name: pod}}, Count: 1}
		}

		DescribeTable("drops it once",
			func(reason apis.Reason, verdict decide.Verdict, change func(*world)) {
				w := within(0, pool(ByRack), Alike(1, "pool", "a", Rack("r"), Busy, Drifted), Alike(1, "pool", "new", stillStarting), Alike(1, "pool", "old", Busy, Deleting))
				Expect(w.answer("a", verdict).reports()["a0"].Reason).To(Equal(reason))
				Expect(w.decide().Queue(decide.Chance{Method: decide.ByDrift}).Units).To(HaveLen(1), "core must be asked again")
				Expect(w.turn(decide.ByDrift)).To(BeEmpty())
				d := w.decide()
				Expect(d.Refused(d.Inventory.Nodes[0], decide.ByDrift)).To(BeTrue())

				change(w)
				Expect(w.turn(decide.ByDrift)).To(ContainElement("a0"))
				d = w.decide()
				Expect(d.Refused(d.Inventory.Nodes[0], decide.ByDrift)).To(BeFalse())
			},
			Entry("the pod has gone", apis.ReasonNoPlaceToMovePods, noPlaceFor("a0-0"), func(w *world) { w.machine("a0").Pods[0].Name = "another" }),
			Entry("the other node has drained", apis.ReasonNoPlaceToMovePods, noPlaceFor("old0-0"), func(w *world) { w.terminate("old0") }),
			Entry("the new node is ready", apis.ReasonAwaitingReplacement, decide.Verdict{Finding: decide.OnlyBootingNodes, Booting: []string{"new0"}},
				func(w *world) { w.finishStarting("new0") }),
			Entry("the group has a new member", apis.ReasonNoPlaceToMovePods, noPlaceFor("a0-0"),
				func(w *world) { w.Machines = append(w.Machines, NewMachine("pool", "b0", Rack("r"))) }),
		)
	})

	Context("after a failed replacement", func() {
		failed := func(w *world, nextTry time.Duration) *world {
			w.observed.Failures[decide.PoolMethod{Pool: "pool", Method: decide.ByDrift}] = decide.Failure{Error: "no capacity", NextTry: Now.Add(nextTry)}
			return w
		}

		DescribeTable("gives the error, and",
			func(step decide.Step, w *world) {
				Expect(w.reports()["a0"]).To(And(HaveField("Step", step), HaveField("Blockers", ConsistOf(And(
					HaveField("Reason", apis.ReasonReplacementFailing), HaveField("Brief", "no capacity"),
					HaveField("Until", lo.Ternary(step == decide.Keep, Now.Add(time.Minute), time.Time{})),
				)))))
			},
			Entry("tries again at once in a pool without keys, as stock does", decide.Start, failed(alone(pool(), Busy, Drifted), time.Minute)),
			Entry("backs off under a cap", decide.Keep, failed(within(1, pool(), Alike(1, "pool", "a", Busy, Drifted)), time.Minute)),
			Entry("backs off in a pool with groups", decide.Keep, failed(alone(pool(ByRack), Busy, Drifted), time.Minute)),
			Entry("backs off where its priority would keep another pool waiting", decide.Keep, failed(worldOf(0, []*v1.NodePool{pool(), Pool("other")},
				Alike(1, "pool", "a", Busy, Drifted, Priority(1)), Alike(1, "other", "b", Busy, Drifted)), time.Minute)),
			Entry("tries again after the back-off", decide.Start, failed(alone(pool(ByRack), Busy, Drifted), 0)),
		)

		DescribeTable("a node whose pod has no place", func(hasFailed, noOffering bool, reason apis.Reason) {
			w := alone(pool(), Busy, Drifted)
			w.observed.Nodes[w.Machines[0].Claim.UID] = decide.ObservedNode{Drift: decide.Verdict{
				Finding: decide.NoMatchingNode, NoOffering: noOffering, Count: 1, Pods: []types.NamespacedName{{Namespace: metav1.NamespaceDefault, Name: "a0-0"}},
			}}
			if hasFailed {
				failed(w, time.Minute)
			}
			Expect(w.reports()["a0"].Blockers).To(ConsistOf(HaveField("Reason", reason)))
		},
			Entry("still gives the error while the provider withholds the offering", true, true, apis.ReasonReplacementFailing),
			Entry("gives core's verdict if that has another cause", true, false, apis.ReasonNoPlaceToMovePods),
			Entry("gives core's verdict if no launch has failed", false, true, apis.ReasonNoPlaceToMovePods),
		)

		DescribeTable("says of a node whose replacements",
			func(reason apis.Reason, replacements ...MachineOption) {
				w := failed(alone(pool(), Busy, Drifted, disruptedFor(v1.DisruptionReasonDrifted, 2*time.Minute)), 0)
				for i, state := range replacements {
					name := fmt.Sprint("new", i)
					w.Machines = append(w.Machines, NewMachine("pool", name, state))
					w.observe("a0", func(o *decide.ObservedNode) {
						o.Replacements, o.RemovedBy = append(o.Replacements, name), decide.ByDrift
					})
				}
				Expect(w.reports()["a0"].Reason).To(Equal(reason))
			},
			Entry("have not launched that they fail", apis.ReasonReplacementFailing, Unlaunched),
			Entry("have launched only in part that they fail", apis.ReasonReplacementFailing, stillStarting, Unlaunched),
			Entry("are booting that it waits for them", apis.ReasonAwaitingReplacement, stillStarting),
			Entry("are ready that it is going", apis.ReasonDisrupting, Busy),
		)
	})
})
