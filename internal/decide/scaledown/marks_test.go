package scaledown_test

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"pgregory.net/rapid"

	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/decide/scaledown"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var marked = OnClaim(apis.RemoveAnnotationKey, "true")

func namesIn(units []pack.Unit) []string {
	return lo.Map(pack.Nodes(units...), func(n *inventory.Node, _ int) string { return n.Name() })
}

// dueAt names the nodes that a pool of racks deletes at once when it must lose so many.
func dueAt(surplus int, machines ...*Machine) []string {
	return namesIn(scaledown.For(ClusterOf(pool(Replicas(len(machines)-surplus), ByRack), machines...).Inventory().Pools["pool"]).Due())
}

var _ = DescribeTable("Beside an idle node, a static pool with marks deletes", func(want []string, surplus int, machines ...*Machine) {
	Expect(dueAt(surplus, append(machines, node("idle"))...)).To(ConsistOf(want))
},
	Entry("a node that is marked on its Node", []string{"a"}, 1, node("a", Busy, OnNode(apis.RemoveAnnotationKey, " True "))),
	Entry("not one whose NodeClaim says false", []string{"idle"}, 1,
		node("a", Busy, OnNode(apis.RemoveAnnotationKey, "true"), OnClaim(apis.RemoveAnnotationKey, "false"))),
	Entry("of two marked nodes the one that is not protected", []string{"b"}, 1, node("a", marked, DoNotDisrupt, Priority(1)), node("b", marked, Busy)),
	Entry("another only for the rest of the surplus", []string{"idle"}, 2, node("a", marked, DoNotDisrupt), node("b", Busy)),
	Entry("a well marked node beside an unusable mark", []string{"b"}, 2, node("a", OnClaim(apis.RemoveAnnotationKey, "")), node("b", marked, Busy)),
	Entry("no group that has an unusable mark beside a good one", nil, 2,
		node("a", marked, Rack("x")), node("b", OnClaim(apis.RemoveAnnotationKey, "no"), Rack("x"))),
	Entry("no marked group that has a protected member", nil, 2, node("a", marked, Rack("x")), node("b", DoNotDisrupt, Rack("x"))),
)

var _ = It("A static pool never takes an unmarked node in the place of a marked one, a protected marked one, or too many", func() {
	Property(func(t *rapid.T, g Gomega) {
		traits := []MachineOption{Busy, Working, DoNotDisrupt, Priority(1), Rack("x"), Rack("y"), marked, marked}
		machines := lo.Times(rapid.IntRange(1, 8).Draw(t, "nodes"), func(i int) *Machine {
			return node(fmt.Sprint("n", i), rapid.SliceOfN(rapid.SampledFrom(traits), 0, 3).Draw(t, "traits")...)
		})
		replicas := rapid.IntRange(0, len(machines)).Draw(t, "replicas")
		p := ClusterOf(pool(Replicas(replicas), ByRack), machines...).Inventory().Pools["pool"]
		isMarked := func(n *inventory.Node) bool {
			return slices.ContainsFunc(n.GroupMembers(), func(member *inventory.Node) bool {
				return lo.HasKey(member.Claim.Annotations, apis.RemoveAnnotationKey)
			})
		}
		proposal, surplus := scaledown.For(p), len(machines)-replicas
		going := pack.Nodes(proposal.Remove...)
		g.Expect(len(going)).To(BeNumerically("<=", surplus))
		g.Expect(len(going) - lo.CountBy(going, isMarked)).To(BeNumerically("<=", max(0, surplus-lo.CountBy(p.Active, isMarked))))
		g.Expect(lo.Filter(pack.Nodes(proposal.Due()...), func(n *inventory.Node, _ int) bool { return isMarked(n) && n.Protected() })).To(BeEmpty())
	})
})

var _ = DescribeTable("A static pool with an idle node, a busy rack of 3 and two protected nodes deletes", func(want []string, surplus int) {
	machines := slices.Concat(Alike(3, "pool", "x", Busy, Rack("x")), Alike(2, "pool", "p", DoNotDisrupt), []*Machine{node("idle")})
	Expect(dueAt(surplus, machines...)).To(ConsistOf(want))
},
	Entry("the rack, where the idle node would need both protected ones", []string{"x0", "x1", "x2"}, 3),
	Entry("a protected node where nothing else reaches its replicas", []string{"idle", "p0"}, 2),
)
