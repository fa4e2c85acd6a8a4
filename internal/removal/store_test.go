package removal_test

import (
	"encoding/json"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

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
