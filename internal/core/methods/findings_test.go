package methods

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
)

var _ = DescribeTable("The verdict in one of core's events", func(message string, want decide.Verdict) {
	got := verdictIn(events.Event{Reason: events.Unconsolidatable, Message: message}, "web")
	got.Quote = ""
	Expect(got).To(Equal(want))
},
	Entry("is none for the pool's policy, which has a rule of its own", `NodePool "web" has consolidation disabled`, decide.Verdict{}),
	Entry("counts the nodes that would be needed", "Can't remove without creating 3 candidates", decide.Verdict{Finding: decide.NeedsSeveralNodes, Count: 3}),
	Entry("knows that nothing is cheaper", core.NothingCheaperText, decide.Verdict{Finding: decide.NothingCheaper}),
	Entry("keeps a text that it does not know as a refusal", "Something new", decide.Verdict{Finding: decide.NotConsolidatable}),
	Entry("sorts the pods, and counts those that core does not name",
		core.NoPlaceText+", shop/b => did not tolerate a taint shop/a => did not tolerate a taint and 4 other(s)",
		decide.Verdict{Finding: decide.NoMatchingNode, Count: 6, Pods: []types.NamespacedName{{Namespace: "shop", Name: "a"}, {Namespace: "shop", Name: "b"}}}),
	Entry("notes that no offering is available", core.NoPlaceText+", shop/a => nodepool requirements filtered out all available instance types",
		decide.Verdict{Finding: decide.NoMatchingNode, NoOffering: true, Count: 1, Pods: []types.NamespacedName{{Namespace: "shop", Name: "a"}}}),
	Entry("blames the limits of the node's own pool", core.NoPlaceText+", shop/a => would exceed limits for nodepool (NodePool=web)",
		decide.Verdict{Finding: decide.PoolAtLimits, Count: 1, Pods: []types.NamespacedName{{Namespace: "shop", Name: "a"}}}),
	Entry("does not blame those of another pool", core.NoPlaceText+", shop/a => would exceed limits for nodepool (NodePool=gpu)",
		decide.Verdict{Finding: decide.NoPlaceUnknown, Count: 1, Pods: []types.NamespacedName{{Namespace: "shop", Name: "a"}}}),
	Entry("names a booting node where that is all that is wrong", core.NoPlaceText+", shop/a => would schedule against uninitialized nodeclaim/web-1",
		decide.Verdict{Finding: decide.OnlyBootingNodes, Booting: []string{"web-1"}}),
)

var _ = It("A quote is the same for two simulations of the same state", func() {
	Expect(quote("not on hostname-placeholder-0017")).To(Equal(quote("not on hostname-placeholder-0342")))
})
