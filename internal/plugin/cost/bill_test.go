package cost

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/fixture/seen"
)

var _ = Describe("The bill", func() {
	held := func(name, namespace, figure string) *Machine {
		pod := Pod(Protected)
		pod.Namespace = namespace
		return NewMachine("pool", name, Consolidatable, Running(pod), OnClaim(marks.AvoidableCostAnnotationKey, figure))
	}
	billFor := func(ctx context.Context, settings marks.Settings, machines ...*Machine) (*bill, error) {
		return billOf(seen.Extended(ClusterOf(Pool("pool"), machines...), settings).Build(ctx, cluster.AsFound), "namespace")
	}

	It("sums by row, the dearest first, and names a figure that it leaves out", func(ctx context.Context) {
		b := lo.Must(billFor(ctx, marks.Settings{AvoidableCost: true}, held("a", "bank", `{"perHour":1}`),
			held("b", "shop", `{"perHour":0.75}`), held("c", "shop", `{"perHour":0.5}`), held("d", "shop", `{"perHour":-1}`)))
		Expect(b.Rows).To(HaveExactElements(billRow{Name: "shop", AvoidablePerHour: 1.25, Nodes: 2}, billRow{Name: "bank", AvoidablePerHour: 1, Nodes: 1}))
		Expect(b.AvoidablePerHour).To(Equal(2.25))
		Expect(b.Warnings).To(ConsistOf(ContainSubstring("on d, -1 is no hourly price")))
	})

	It("is refused without the flag, whatever figures are left", func(ctx context.Context) {
		Expect(billFor(ctx, marks.Settings{}, held("a", "bank", `{"perHour":1}`))).Error().To(MatchError(ContainSubstring("start it with --avoidable-cost")))
	})
})
