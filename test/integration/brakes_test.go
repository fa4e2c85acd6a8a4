package integration

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/metrics"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A window", func() {
	DescribeTable("keeps a node until it opens, and says when:", func(wayOut string, window PoolOption, options ...MachineOption) {
		m := NewMachine("pool", "a", append(options, Busy)...)
		create(Pool("pool", window))
		join(m, anchor(Busy))
		// The gauge belongs to the process, and other specs leave their pools in it.
		metrics.Blockers.Reset()
		r := extended().settle()
		Expect(r.chosen()).To(BeEmpty())
		Expect(conditionOf(m)).To(HaveField("Message", ContainSubstring("next opens at 2030-01-02T01:00:00Z (Wed 2 Jan 02:00 in Europe/Berlin)")))
		Expect(scrapeGauge("blockers")).To(HaveKeyWithValue(apis.ReasonOutsideWindow, BeNumerically(">=", 1)))
		clock.SetTime(time.Date(2030, time.January, 2, 0, 59, 59, 0, time.UTC))
		Expect(r.chosen()).To(BeEmpty())
		Expect(wayOuts()[wayOut]).To(HavePrefix("Wait for the window."))
		r.after(time.Second).seeGo("a")
	},
		Entry("drift", "passWindow", RolloutWindow(AtNight), Drifted),
		Entry("consolidation", Label("wayout:waitForWindow"), "waitForWindow", ConsolidationWindow(AtNight), Consolidatable),
	)

	It("is in status and why, and replace --now takes the named nodes past it one by one", Label("wayout:passWindow", "wayout:waitForHurried"), func() {
		// The plugin has this machine's clock.
		create(Pool("pool", ConsolidateAfter("Never"), Budget("0"), RolloutWindow("0 2 29 2 * for 1m in Asia/Tokyo")))
		a, b := NewMachine("pool", "a", Drifted, Busy), NewMachine("pool", "b", Drifted, ToReplace, Busy)
		join(a, b, NewMachine("pool", "c", Drifted, Busy), anchor())
		r, sh := extended().settle(), newShell()
		Expect(sh.out("status")).To(MatchRegexp(`-02-28T17:00:00Z \(in \w+\), \w+ 29 Feb 02:00 in Asia/Tokyo`))
		Expect(sh.field("status", "pools")).To(ContainSubstring(`-02-29T02:00:00+09:00"`))
		r.expectAdvice("a", "passWindow")

		Expect(sh.out("replace a b --now --yes")).To(ContainSubstring("Requested the replacement of 2 nodes."))
		Expect(sh.out("replace a b --yes")).To(ContainSubstring("Nothing was changed."))
		Expect(fresh(b.Claim).Annotations).To(HaveKeyWithValue(apis.ReplaceAnnotationKey, "now"))
		Expect(r.chosen()).To(ConsistOf("a"))
		r.expectAdvice("b", "waitForHurried")
		r.seeGo("a")
		r.terminate(a).after(time.Minute).seeGo("b")
		Expect(r.terminate(b).after(time.Minute).chosen()).To(BeEmpty())
	})
})

var _ = Describe("max-removal-rate", func() {
	var pool *v1.NodePool
	var nodes []*Machine
	// start takes one node of three, in a pool that keeps no record for its own sake.
	start := func(c client.Client) rig {
		GinkgoHelper()
		pool, nodes = Pool("pool", ConsolidateAfter("Never"), Rate("1/1h")), ranked(3, Drifted, Busy)
		create(pool)
		join(append(nodes, anchor())...)
		r := extendedOn(c, keeping(time.Second))
		r.seeGo("n0")
		return r
	}

	It("holds through a restart, a wipe of the key and the loss of its record", Label("wayout:waitForRate"), func() {
		r := start(kube).terminate(nodes[0]).after(time.Minute)
		r.expectAdvice("n1", "waitForRate")
		unannotate(pool, apis.MaxRemovalRateAnnotationKey)
		r.settle()
		annotate(pool, apis.MaxRemovalRateAnnotationKey, "1/1h")
		Expect(kube.DeleteAllOf(ctx, &v1alpha1.NodeRemoval{})).To(Succeed())
		r.after(time.Minute)

		r = extended(keeping(time.Second)).after(58 * time.Minute)
		Expect(r.chosen()).To(BeEmpty())
		Expect(conditionOf(nodes[1])).To(And(HaveField("Reason", "RateLimitReached"), HaveField("Message", ContainSubstring("until 2030-01-01T13:00:01Z"))))
		Expect(r.after(2 * time.Second).chosen()).To(ConsistOf("n1"))
		Expect(r.after(time.Minute).chosen()).To(BeEmpty())
		Expect(storedRemovals()).NotTo(ContainElement(removalOf(decide.CauseDrifted, "n0")))
	})

	It("counts a node that was deleted just before a crash", func() {
		start(kube)
		clock.SetTime(time.Now())
		Expect(storedRemovals()).To(BeEmpty())
		r := extended().settle().terminate(nodes[0])
		Expect(r.chosen()).To(BeEmpty())
		Expect(conditionOf(nodes[1]).Reason).To(Equal("RateLimitReached"))
	})

	It("counts as used up where its records were lost while no controller ran", func() {
		start(kube).terminate(nodes[0]).after(time.Minute)
		Expect(kube.DeleteAllOf(ctx, &v1alpha1.NodeRemoval{})).To(Succeed())
		r := extended().settle()
		Expect(r.after(59 * time.Minute).chosen()).To(BeEmpty())
		Expect(r.after(time.Minute).chosen()).To(ConsistOf("n1"))
	})

	It("starts no more while its records are refused", func() {
		r := start(onRecord(func(*v1alpha1.NodeRemoval) error { return errForbidden }))
		annotate(pool, apis.MaxRemovalRateAnnotationKey, "5/1h")
		Expect(r.after(time.Minute).chosen()).To(BeEmpty())
		r.expectAdvice("n1", "allowRecords")
	})
})
