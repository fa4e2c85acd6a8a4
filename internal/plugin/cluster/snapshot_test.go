package cluster

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/presence"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A snapshot", func() {
	kind := KindOf(Pool("any"))
	extension := func(state presence.State) presence.Lease {
		return presence.Lease{Announcement: presence.OfExtension(marks.Settings{MaxScaleDownParallelism: 3}, sets.New(kind)), State: state, Renewed: Now}
	}
	companion := presence.Lease{
		Announcement: presence.OfCompanion(marks.Settings{Companion: marks.Companion{Version: "v1"}}), State: presence.Running,
	}
	contents := func(leases ...presence.Lease) Contents {
		job := NewMachine("pool", "job", Working, Condition(apis.ConditionTypeDisruptionBlocked))
		objects := Cluster{Pools: []*v1.NodePool{Pool("pool", Replicas(1))}, Machines: []*Machine{job}}.Objects()
		return Contents{Objects: objects, Leases: presence.Leases{Items: leases}, Now: Now}
	}

	DescribeTable("goes by the Leases alone", func(ctx context.Context, c Contents, want ControllerKind, limit, warnings int, waits bool) {
		s := c.Build(ctx, AsFound)
		Expect(s.Controller().Kind).To(Equal(want))
		Expect(s.Providers[0].Cap).To(Equal(limit))
		Expect(s.Warnings).To(HaveLen(warnings))
		Expect(s.Node("job").Waiting()).To(Equal(waits))
		Expect(c.Build(ctx, AsExtended).Node("job").Waiting()).To(BeTrue())
	},
		Entry("none", contents(), StockController, 0, 0, false),
		Entry("the extension's", contents(extension(presence.Running), companion), ExtensionController, 3, 0, true),
		Entry("a silent one", contents(extension(presence.Silent)), ExtensionController, 3, 1, true),
		Entry("the companion's beside a silent one", contents(extension(presence.Silent), companion), CompanionController, 0, 0, false),
		Entry("none that can be read", Contents{Objects: contents().Objects, LeasesErr: presence.ErrForbidden}, UnknownController, 0, 0, true),
	)

	It("of edited contents leaves those that were read as they are", func(ctx context.Context) {
		read := contents()
		edited := read.WithReplicas("pool", 0).WithClaims(read.Build(ctx, AsFound).Nodes(), func(claim *v1.NodeClaim) { claim.Name = "edited" })
		Expect(edited.Objects.NodePools[0]).To(And(
			HaveField("Spec.Replicas", HaveValue(BeZero())), HaveField("Generation", read.Objects.NodePools[0].Generation+1),
		))
		Expect(edited.Objects.NodeClaims[0].Name).To(Equal("edited"))
		Expect(*read.Objects.NodePools[0].Spec.Replicas).To(BeEquivalentTo(1))
		Expect(read.Objects.NodeClaims[0].Name).To(Equal("job"))
	})
})

var _ = DescribeTable("A target", func(argument string, node, claim bool) {
	Expect([]bool{TargetOf(argument).Names("a", "other"), TargetOf(argument).Names("other", "a")}).To(Equal([]bool{node, claim}))
},
	Entry(nil, "a", true, true), Entry(nil, "Node/a", true, false), Entry(nil, "nodeclaim.karpenter.sh/a", false, true), Entry(nil, "pod/a", false, false),
)
