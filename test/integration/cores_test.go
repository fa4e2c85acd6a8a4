package integration

import (
	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/core/adapter"
	"github.com/karpenter-scaledown/scaledown/internal/core/gate"
	"github.com/karpenter-scaledown/scaledown/internal/engine"
	"github.com/karpenter-scaledown/scaledown/internal/version"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// loggedAtStart returns what the extension logs when it starts on that release of core.
func loggedAtStart(release string) (lines []string) {
	GinkgoHelper()
	logger := funcr.New(func(_, line string) { lines = append(lines, line) }, funcr.Options{})
	Expect(adapter.Check(log.IntoContext(ctx, logger), release)).To(Succeed())
	return lines
}

var _ = Describe("On whichever core it is built, the extension", Label("cores"), func() {
	It("consolidates in that core's order, and plan says so", func() {
		create(Pool("pool", Budget("1"), eitherSize))
		// The large node saves more for each pod that it moves, and the small one costs less to disrupt.
		join(NewMachine("pool", "large", CPUs(8), Consolidatable, using("100m"), using("100m"), using("100m")), NewMachine("pool", "small", Consolidatable, using("100m"), using("100m")),
			NewMachine("pool", "last", Consolidatable, Priority(-1), DoNotDisrupt, Busy))
		byStock := stockOn(client.NewDryRunClient(kube)).chosen()
		Expect(byStock).To(ConsistOf(lo.Ternary(adapter.Minor == "v1.14", "large", "small")))

		r := extended()
		Expect(newShell().field("plan pool", "remove")).To(MatchRegexp(`^[^}]*"node": ?%q`, byStock[0]))
		Expect(r.chosen()).To(Equal(byStock))
		Expect(published(apis.EventScaleDownSelected)).To(ContainElement(ContainSubstring(lo.Ternary(adapter.Minor == "v1.14", "saves more", "lower disruption cost"))))
	})

	It("consolidates a node whose pods cost nothing to evict, and does not take it for empty", func() {
		create(Pool("pool"))
		join(NewMachine("pool", "a", Consolidatable, Running(Pod(Annotated(corev1.PodDeletionCost, "-2000000000")))), NewMachine("pool", "b", Busy))
		Expect(extended().disrupt()).To(ConsistOf(And(HaveField("Reason()", v1.DisruptionReasonUnderutilized), HaveField("SourceNodeNames()", ConsistOf("a")))))
	})

	It("counts a node that is starting again after a reboot as that core's budgets do", func() {
		rebooted := NewMachine("pool", "rebooted", Busy)
		delete(rebooted.Node.Labels, v1.NodeInitializedLabelKey)
		rebooted.Claim.StatusConditions().SetFalse(core.Rebooting, core.RebootSucceeded, "")
		waiting := NewMachine("pool", "waiting", Drifted)
		create(Pool("pool", Budget("1")))
		join(rebooted, waiting)
		goes := len(stockOn(client.NewDryRunClient(kube)).chosen()) > 0
		Expect(goes).To(Equal(adapter.Minor != "v1.16"))
		extended().explain()
		Expect(conditionOf(waiting).Reason).To(Equal(lo.Ternary(goes, "Eligible", "BudgetExhausted")))
	})

	It("prices no replacement for a group whose empty member has a type that is no longer offered", func() {
		create(Pool("pool", ByRack, eitherSize))
		// KWOK gives this capacity type a price of its own from v1.16 on.
		join(member("a", CPUs(8), Busy), member("b", Labeled(corev1.LabelInstanceTypeStable, "retired"), Labeled(v1.CapacityTypeLabelKey, "on-demand-alt")))
		Expect(extended().chosen()).To(BeEmpty())
	})

	It("keeps from that core's eviction queue a pod that is to get a successor first", func() {
		m := NewMachine("pool", "a", Running(createService("web").Pod("first", Surging)))
		create(Pool("pool"))
		join(m)
		Expect(kube.Delete(ctx, m.Claim)).To(Succeed())
		clock.SetTime(fresh(m.Claim).DeletionTimestamp.Time)
		read := &corev1.Pod{}
		err := gate.Holding(kube, part[*engine.Engine](extended(surging))).Get(ctx, client.ObjectKeyFromObject(m.Pods[0]), read)
		Expect(read.Annotations).To(HaveKey(v1.DoNotDisruptAnnotationKey))
		Expect(err).To(lo.Ternary(adapter.Minor == "v1.14", MatchError(ContainSubstring("not evicting pod default/first yet")), Succeed()))
	})

	It("names what that core lacks, and a release that it has not been tested on", func() {
		lacking := ContainElement(And(ContainSubstring("lacks features"), ContainSubstring("TerminateFirstDrift")))
		Expect(loggedAtStart(version.Core())).To(lo.Ternary(adapter.Minor == "v1.14", lacking, Not(lacking)))
		untested := ContainElement(ContainSubstring("has not been tested"))
		Expect(loggedAtStart(adapter.Minor + ".99")).To(untested)
		Expect(lo.Filter(adapter.Tested(), func(release string, _ int) bool { return adapter.Check(ctx, release) == nil })).
			To(ConsistOf(WithTransform(loggedAtStart, Not(untested))))
	})

	It("does not start on another minor", func() {
		Expect(adapter.Check(ctx, "v1.99.0")).To(MatchError("it was built for Karpenter " + adapter.Minor + ", but on v1.99.0; build it with make provider"))
	})
})
