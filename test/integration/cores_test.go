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

	"github.com/karpenter-scaledown/scaledown/internal/core/adapter"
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
