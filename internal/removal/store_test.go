package removal_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("The history", func() {
	finishedAgo := func(i int, age time.Duration) *v1alpha1.NodeRemoval {
		return &v1alpha1.NodeRemoval{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("r", i)},
			Spec:       v1alpha1.NodeRemovalSpec{Nodes: []v1alpha1.Node{{Node: "gone"}}},
			Status:     v1alpha1.NodeRemovalStatus{Phase: v1alpha1.PhaseRemoved, FinishedAt: new(metav1.NewTime(Now.Add(-age)))},
		}
	}

	It("loses its oldest records beyond the limit, and each only once", func() {
		w := track(0, Pool("pool"))
		w.tell(removal.Restored{Records: lo.Times(removal.MaxFinished+2, func(i int) *v1alpha1.NodeRemoval {
			return finishedAgo(i, time.Duration(i)*time.Millisecond)
		})})
		expired := w.Writes(w.now).Expired
		Expect(expired).To(ConsistOf("r5000", "r5001"))
		w.tell(removal.Pruned{Deleted: expired})
		Expect(w.Writes(w.now).Expired).To(BeEmpty())
	})

	It("loses the tries that were given up before any removal", func() {
		records := lo.Times(removal.MaxFinished+1, func(i int) *v1alpha1.NodeRemoval { return finishedAgo(i, time.Duration(i)*time.Millisecond) })
		records[7].Status.Phase = v1alpha1.PhaseGivenUp
		w := track(0, Pool("pool"))
		w.tell(removal.Restored{Records: records})
		Expect(w.Writes(w.now).Expired).To(ConsistOf("r7"))
	})

	DescribeTable("has one record for all the tries", func(pool *v1.NodePool, try func(*world)) {
		w, names := track(0, pool, Alike(2, "pool", "n", Rack("a"))), sets.New[string]()
		for range 4 {
			try(w)
			w.wait(time.Minute)
			for _, record := range slices.Concat(w.store(), w.store()) {
				names.Insert(record.Name)
			}
		}
		Expect(names).To(HaveLen(1))
	},
		Entry("of a command that core cannot start", Pool("pool", ByRack), func(w *world) {
			w.tell(removal.Started{Claims: w.admit(decide.ByEmptiness)})
		}),
		Entry("of a commit that gets no answer", Pool("pool", ByRack, Replicas(0)), func(w *world) {
			claims := w.admit(decide.ByScaleDown)
			name := lo.Must(w.cycle().Of("n0")).Record.Name
			w.tell(removal.NotStored{Name: name, Refusal: "timeout", MayHaveLanded: true}, removal.Released{Method: decide.ByScaleDown, Claims: claims})
		}),
		Entry("that stock makes beside the companion", Pool("pool"), func(w *world) {
			w.cluster.Keys.Stock = true
			w.change(takenFor(v1.DisruptionReasonDrifted), "n0")
			w.cycle()
			w.change(givenBack, "n0")
		}),
	)

	It("names legacy repair, which leaves no reason on the NodeClaim", func() {
		w := track(0, Pool("pool"), Alike(1, "pool", "n"))
		w.tell(removal.Repairing{Claim: "n0"})
		w.change(Deleting, "n0")
		Expect(lo.Must(w.cycle().Of("n0")).Cause()).To(Equal(decide.CauseUnhealthy))
	})

	DescribeTable("takes the reason of a reboot for no removal", func(rebootEnded time.Duration, removals int) {
		w := track(0, Pool("pool"), Alike(1, "pool", "n", takenFor(core.Unhealthy), ConditionFor(core.Rebooting, rebootEnded)))
		inventory.Condition(w.cluster.Machines[0].Claim, core.Rebooting).Status = metav1.ConditionFalse
		Expect(w.cycle().Removals).To(HaveLen(removals))
	}, Entry("just after it", -time.Minute, 0), Entry("but a later repair for one", time.Minute, 1))

	It("is left alone beside stock where it must be finished and its pool has gone", func() {
		w := track(0, Pool("pool"), Alike(1, "gone", "n"))
		w.cluster.Keys.Stock = true
		w.tell(removal.Restored{Records: []*v1alpha1.NodeRemoval{{
			ObjectMeta: metav1.ObjectMeta{Name: "left"}, Spec: v1alpha1.NodeRemovalSpec{Nodes: []v1alpha1.Node{{UID: "n0"}}},
			Status: v1alpha1.NodeRemovalStatus{Phase: v1alpha1.PhaseCommitted, MustFinish: true},
		}}})
		Expect(w.next("n0")).To(Equal(removal.Wait))
	})

	It("keeps a record that carries a turn past its time, until the rollout is over", func() {
		pool := Pool("pool", ZoneByZone, ConsolidateAfter("Never"))
		w := track(0, pool, Alike(1, "pool", "n", Busy, Drifted, DoNotDisrupt))
		carrier := finishedAgo(0, 24*time.Hour)
		carrier.Spec.NodePoolUID = pool.UID
		carrier.Status.Turn = &v1alpha1.Turn{Label: corev1.LabelTopologyZone, Value: ZoneA, Since: metav1.NewTime(Now.Add(-48 * time.Hour))}
		w.tell(removal.Restored{Records: []*v1alpha1.NodeRemoval{carrier}})
		w.store()
		Expect(w.Writes(w.now).Expired).To(BeEmpty())
		w.lose("n0")
		w.store()
		w.store()
		Expect(w.Writes(w.now).Expired).To(ConsistOf("r0"))
	})

	It("has a node that came and went between two inventories, once", func() {
		w, m := track(0, Pool("pool")), NewMachine("pool", "brief", Unlaunched)
		w.cycle()
		for _, want := range []int{1, 0} {
			w.tell(removal.Vanished{Claim: m.Claim})
			Expect(w.store()).To(HaveLen(want))
		}
	})

	DescribeTable("gives the cause of an interrupted node that no inventory has shown with its notice", func(seenDeleted bool) {
		m := NewMachine("pool", "spot", Deleting)
		w := track(0, Pool("pool"))
		if seenDeleted {
			w = track(0, Pool("pool"), []*Machine{m})
			Expect(w.store()).To(ConsistOf(HaveField("Spec.Cause", "Deleted")))
			w.lose("spot")
		}
		w.tell(removal.Vanished{Claim: m.Claim, Interruption: inventory.InterruptionImminent})
		Expect(w.store()).To(ConsistOf(And(HaveField("Spec.Cause", "Interrupted"), HaveField("Status.Phase", v1alpha1.PhaseRemoved))))
	}, Entry("nor as deleted", false), Entry("but as deleted", true))

	It("names the records of such nodes in the same way each time", func() {
		names := func(int) []string {
			w := track(0, Pool("pool"))
			for _, m := range Alike(20, "pool", "brief", Unlaunched) {
				w.tell(removal.Vanished{Claim: m.Claim})
			}
			return lo.Map(w.store(), func(r *v1alpha1.NodeRemoval, _ int) string { return r.Name })
		}
		Expect(lo.Times(5, names)).To(HaveEach(And(HaveLen(20), Equal(names(0)))))
	})

	It("gives up an open record whose node is in a finished one, after a restart", func() {
		w, open, finished := track(0, Pool("pool")), finishedAgo(0, 0), finishedAgo(1, 0)
		open.Spec.Nodes, finished.Spec.Nodes = []v1alpha1.Node{{UID: "n"}}, []v1alpha1.Node{{UID: "n"}}
		open.Status = v1alpha1.NodeRemovalStatus{Phase: v1alpha1.PhaseWaiting}
		w.tell(removal.Restored{Records: []*v1alpha1.NodeRemoval{open, finished}})
		Expect(w.store()).To(ConsistOf(HaveField("Status.Phase", v1alpha1.PhaseGivenUp)))
	})

	It("says that a restart has ended a try", func() {
		w := track(0, Pool("pool", ConsolidateAfter("Never")), Alike(1, "pool", "n", Busy, Drifted))
		w.start(decide.ByDrift, "new")
		records := w.store()
		w.Ledger = removal.NewLedger(time.Hour)
		w.change(givenBack, "n0")
		w.tell(removal.Restored{Records: records})
		Expect(w.store()).To(ConsistOf(HaveField("Status", And(HaveField("Phase", v1alpha1.PhaseGivenUp), HaveField("Message", ContainSubstring("restarted"))))))
	})

	DescribeTable("has the pods of a node that goes", func(restart bool, want ...OmegaMatcher) {
		w := track(0, Pool("pool", ConsolidateAfter("Never")), Alike(1, "pool", "n", Busy, Drifted))
		w.start(decide.ByDrift)
		w.tell(removal.Deleting{Claim: "n0"}, removal.Deleted{Claim: "n0"})
		if records := w.Writes(w.now).Records; restart {
			w.Ledger = removal.NewLedger(time.Hour)
			w.tell(removal.Restored{Records: records})
		}
		w.change(Deleting, "n0")
		w.cycle()
		w.lose("n0")
		Expect(w.store()).To(ConsistOf(HaveField("Status", And(HaveField("Phase", v1alpha1.PhaseRemoved), HaveField("Pods", ConsistOf(want))))))
	},
		Entry("though a restart has hidden their eviction", true, HaveField("Evicted", true)),
		Entry("but otherwise none that has ended by itself", false),
	)

	DescribeTable("has the cause of an earlier controller's delete that the first inventory did not show,", func(onRecord bool) {
		w := track(0, Pool("pool", ConsolidateAfter("Never")), Alike(1, "pool", "n", Busy, Drifted))
		w.start(decide.ByDrift, "new")
		w.change(takenFor(v1.DisruptionReasonDrifted), "n0")
		records := w.store()
		w.Ledger = removal.NewLedger(time.Hour)
		w.tell(removal.Restored{Records: lo.Ternary(onRecord, records, nil)})
		w.cycle()
		w.change(Deleting, "n0")
		Expect(lo.Must(w.cycle().Of("n0")).Cause()).To(Equal(decide.CauseDrifted))
	}, Entry("with its record", true), Entry("without one", false))

	It("lists a hundred pods, and counts the others once", func() {
		w := track(0, Pool("pool"), Alike(1, "pool", "n", Deleting))
		for i := range 2 * 130 {
			pod := Pod()
			pod.UID, pod.Spec.NodeName = types.UID(fmt.Sprint(i/2)), "n0"
			w.tell(removal.PodEnded{Pod: pod})
		}
		w.cycle()
		Expect(w.store()).To(ConsistOf(And(
			HaveField("Status.Pods", And(HaveLen(100), HaveEach(HaveField("Evicted", true)))), HaveField("Status.MorePods", BeEquivalentTo(30)),
		)))
	})

	DescribeTable("says that a job was evicted", func(drainEndsIn time.Duration, stop PodOption, want bool) {
		job := Pod(OnCompletion)
		job.Spec.TerminationGracePeriodSeconds = new(int64(30))
		w := track(0, Pool("pool"), Alike(1, "pool", "n", Deleting, Running(job),
			OnClaim(v1.NodeClaimTerminationTimestampAnnotationKey, Now.Add(drainEndsIn).Format(time.RFC3339))))
		w.cycle()
		job = w.cluster.Machines[0].Pods[0]
		job.DeletionTimestamp = new(metav1.NewTime(Now))
		stop(job)
		w.tell(removal.PodEnded{Pod: job})
		Expect(w.store()).To(ConsistOf(HaveField("Status.Pods", ConsistOf(And(HaveField("WaitedFor", true), HaveField("Evicted", want))))))
	},
		Entry("if the API server says so", time.Hour, PodOption(func(pod *corev1.Pod) {
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue})
		}), true),
		Entry("or if the drain's time has run out", 30*time.Second, PodOption(func(*corev1.Pod) {}), true),
		Entry("but not if its owner has deleted it", time.Hour, PodOption(func(*corev1.Pod) {}), false),
	)

	It("has a group of 5,000 closed nodes in one record that etcd takes", func() {
		w := track(0, Pool("pool", ByRack, Replicas(0)), Alike(5000, "pool", "ip-10-123-123-123.ap-southeast-2.compute.internal", Rack("a"), Working, Tainted(inventory.Closed, time.Minute)))
		records := w.store()
		records = append(records, w.store()...)
		Expect(records).NotTo(BeEmpty())
		Expect(records).To(HaveEach(And(HaveField("Name", records[0].Name), HaveField("Spec.Nodes", HaveLen(5000)))))
		Expect(len(lo.Must(json.Marshal(records[len(records)-1])))).To(BeNumerically("<", 1536*1024))
	})

	DescribeTable("beside stock tells a scale-down from a delete", func(replicas int, want decide.Cause) {
		w := track(0, Pool("pool", Replicas(replicas)), Alike(1, "pool", "stays"), Alike(1, "pool", "goes", Deleting))
		w.cluster.Keys.Stock = true
		w.cycle()
		Expect(lo.Must(w.cycle().Of("goes0")).Cause()).To(Equal(want))
	}, Entry(nil, 1, decide.CauseScaledDown), Entry(nil, 2, decide.CauseDeleted))
})

var _ = DescribeTable("The record of a scale-down names the manager of replicas", func(edited time.Duration, want string) {
	pool := Pool("pool", Replicas(0))
	pool.ManagedFields = []metav1.ManagedFieldsEntry{{
		Manager: "argocd", Time: new(metav1.NewTime(Now.Add(-edited))), FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:replicas":{}}}`),
	}}
	w := track(0, pool, Alike(1, "pool", "n", Age(time.Hour)))
	w.admit(decide.ByScaleDown)
	w.tell(removal.Deleting{Claim: "n0"}, removal.Deleted{Claim: "n0"})
	w.change(Deleting, "n0")
	Expect(w.store()).To(ConsistOf(HaveField("Spec", And(HaveField("Cause", "ScaledDown"), HaveField("RequestedBy", want)))))
},
	Entry("if that has written since the node was launched", time.Minute, "argocd"),
	Entry("but not for a newer node, such as a spare replacement", 2*time.Hour, ""),
)
