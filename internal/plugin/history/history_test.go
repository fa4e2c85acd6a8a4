package history

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

var now = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// record began a day ago, and has evicted one pod in each of the namespaces.
func record(name, pool, cause string, phase v1alpha1.Phase, ended time.Duration, namespaces ...string) *v1alpha1.NodeRemoval {
	r := &v1alpha1.NodeRemoval{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1alpha1.NodeRemovalSpec{NodePool: pool, Cause: cause, Nodes: []v1alpha1.Node{{Node: name}}},
		Status:     v1alpha1.NodeRemovalStatus{Phase: phase, StartedAt: metav1.NewTime(now.Add(-24 * time.Hour))},
	}
	if phase.Finished() {
		r.Status.FinishedAt = new(metav1.NewTime(now.Add(-ended)))
	}
	for _, namespace := range namespaces {
		r.Status.Pods = append(r.Status.Pods, v1alpha1.Pod{Namespace: namespace, Evicted: true})
	}
	return r
}

var _ = Describe("A history", func() {
	var records []*v1alpha1.NodeRemoval
	BeforeEach(func() {
		records = []*v1alpha1.NodeRemoval{
			record("recent", "web", "Drifted", v1alpha1.PhaseRemoved, time.Minute, "shop", "ci"),
			record("failed", "web", "Drifted", v1alpha1.PhaseGivenUp, time.Hour),
			record("old", "gpu", "Empty", v1alpha1.PhaseRemoved, 10*time.Hour),
			record("waiting", "gpu", "ScaledDown", v1alpha1.PhaseWaiting, 0),
			{Status: v1alpha1.NodeRemovalStatus{Phase: v1alpha1.PhaseGivenUp, Turn: &v1alpha1.Turn{}}},
		}
	})

	DescribeTable("has, oldest first,", func(filter Filter, want ...string) {
		Expect(lo.Map(Of(records, filter, now).Removals, func(r Removal, _ int) string { return r.Name })).To(Equal(want))
	},
		Entry("every record that has nodes", Filter{}, "waiting", "old", "failed", "recent"),
		Entry("what has ended since, or not yet", Filter{Since: now.Add(-time.Hour)}, "waiting", "failed", "recent"),
		Entry("one pool's", Filter{NodePool: "gpu"}, "waiting", "old"),
		Entry("what took one namespace's pods", Filter{Namespace: "ci"}, "recent"),
	)

	It("counts a node only where it went", func() {
		Expect(Of(records, Filter{}, now).Totals).To(Equal([]Total{
			{Cause: "Drifted", Removed: 1, GivenUp: 1, Nodes: 1, Pods: 2}, {Cause: "Empty", Removed: 1, Nodes: 1}, {Cause: "ScaledDown", Underway: 1},
		}))
	})

	It("warns that a namespace's pods may be among those that a record only counts", func() {
		Expect(Of(records, Filter{Namespace: "ci"}, now)).To(And(HaveField("Warnings", BeEmpty()), HaveField("Totals", ConsistOf(HaveField("Pods", 1)))))
		records[2].Status.MorePods = 7
		Expect(Of(records, Filter{Namespace: "ci"}, now).Warnings).To(ConsistOf(ContainSubstring("1 removal had more pods")))
	})

	It("outlasts values that JSON cannot hold", func() {
		records[0].Spec.Nodes[0].PricePerHour = "+Inf"
		records[0].Status.CommittedAt = new(metav1.Date(10000, time.January, 1, 0, 0, 0, 0, time.UTC))
		Expect(print.JSON.Render(Of(records, Filter{}, now))).To(ContainSubstring(`"name": "recent"`))
	})
})
