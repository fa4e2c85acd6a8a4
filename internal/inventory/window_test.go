package inventory_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A pool's window", func() {
	// Now is noon on a Tuesday.
	scheduled := func(nodes, schedule string, lasts time.Duration, reasons ...v1.DisruptionReason) v1.Budget {
		return v1.Budget{Nodes: nodes, Schedule: &schedule, Duration: &metav1.Duration{Duration: lasts}, Reasons: reasons}
	}
	freeze := scheduled("0", "0 11 * * *", 2*time.Hour)
	windowOf := func(budgets ...v1.Budget) *inventory.Window {
		pool := Pool("pool")
		pool.Spec.Disruption.Budgets = budgets
		return ClusterOf(pool, Alike(10, "pool", "n")...).Inventory().Pools["pool"].Window(v1.DisruptionReasonDrifted)
	}

	DescribeTable("ends when the budget rises:",
		func(after time.Duration, budgets ...v1.Budget) {
			Expect(windowOf(budgets...)).To(And(HaveField("Schedule", *budgets[0].Schedule), HaveField("End", BeTemporally("==", Now.Add(after)))))
		},
		Entry("a freeze beside larger budgets", time.Hour, freeze, v1.Budget{Nodes: "10%"}, scheduled("2", "0 9 * * *", 8*time.Hour)),
		Entry("a percentage", time.Hour, scheduled("20%", "0 11 * * *", 2*time.Hour), v1.Budget{Nodes: "3"}),
		Entry("one that begins this moment", time.Hour, scheduled("0", "0 12 * * *", time.Hour)),
		Entry("one that names the reason", time.Hour, scheduled("0", "0 11 * * *", 2*time.Hour, v1.DisruptionReasonDrifted)),
		Entry("beside a 0 for another reason", time.Hour, freeze, v1.Budget{Nodes: "0", Reasons: []v1.DisruptionReason{v1.DisruptionReasonEmpty}}),
		Entry("beside a 0 with an empty list of reasons, which core ignores", time.Hour, freeze, v1.Budget{Nodes: "0", Reasons: []v1.DisruptionReason{}}),
		Entry("two that overlap", 3*time.Hour, freeze, scheduled("0", "30 12 * * *", 150*time.Minute)),
		Entry("two that meet", 2*time.Hour, freeze, scheduled("0", "0 13 * * *", time.Hour)),
		Entry("two with a gap", time.Hour, freeze, scheduled("0", "1 13 * * *", time.Hour)),
		Entry("one that overlaps itself until Saturday", 85*time.Hour, scheduled("0", "0 0 * * 1-5", 25*time.Hour)),
	)

	DescribeTable("is nil where waiting would not help:",
		func(budgets ...v1.Budget) { Expect(windowOf(budgets...)).To(BeNil()) },
		Entry("no schedule", v1.Budget{Nodes: "0"}),
		Entry("a freeze beside a lasting 0", freeze, v1.Budget{Nodes: "0"}),
		Entry("a freeze that ends this moment", scheduled("0", "0 11 * * *", time.Hour), v1.Budget{Nodes: "1"}),
		Entry("a freeze that is yet to come", scheduled("0", "0 13 * * *", time.Hour)),
		Entry("a freeze for another reason", scheduled("0", "0 11 * * *", 2*time.Hour, v1.DisruptionReasonEmpty)),
		Entry("beside a date that never comes, which core takes to be always", freeze, scheduled("0", "0 0 31 2 *", time.Hour)),
		Entry("beside a schedule that core cannot read, and so allows nothing for", freeze, scheduled("5", "61 * * * *", time.Hour)),
	)

	It("has no end where the windows leave no gap", func() {
		Expect(windowOf(scheduled("0", "0 * * * *", time.Hour))).To(And(HaveField("Schedule", "0 * * * *"), HaveField("End", BeZero())))
	})
})
