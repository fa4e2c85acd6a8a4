package scaledown_test

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/decide/scaledown"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("After an abandoned exchange, a static pool gives up", func() {
	rack := func(name string, size int, options ...MachineOption) []*Machine {
		return Alike(size, "pool", name, append(options, Rack(name))...)
	}
	replacement := func(name string, options ...MachineOption) []*Machine {
		return []*Machine{node(name, append(options, Rack("old"), OnClaim(marks.SuccessorOfAnnotationKey, "old0,old1"))...)}
	}

	DescribeTable("first", func(want []string, replicas int, machines ...[]*Machine) {
		proposal := scaledown.For(ClusterOf(pool(Replicas(replicas), ByRack), slices.Concat(machines...)...).Inventory().Pools["pool"])
		Expect(lo.Map(pack.Nodes(proposal.Remove...), func(n *inventory.Node, _ int) string { return n.Name() })).To(ConsistOf(want))
	},
		Entry("the replacements, and not a group that ranks the same", []string{"r", "s"}, 4, rack("old", 2, Busy), rack("x", 2), replacement("r"), replacement("s")),
		Entry("the same while core is still taking its marks off the old group", []string{"r"}, 3,
			rack("old", 1, Busy), []*Machine{node("old1", Rack("old"), Condition(v1.ConditionTypeDisruptionReason))}, []*Machine{node("a")}, replacement("r"), replacement("s")),
		Entry("a group rather than a protected replacement", []string{"old0", "old1"}, 2, rack("old", 2), replacement("r"), replacement("s", DoNotDisrupt)),
		Entry("a group that fits the surplus, where a replacement would leave none that does", []string{"x0", "x1", "x2"}, 4, rack("old", 3, Busy), rack("x", 3), replacement("r")),
		Entry("a higher priority", []string{"a"}, 3, rack("old", 2), []*Machine{node("a", Busy, Priority(1))}, replacement("r")),
		Entry("an empty node rather than wait for a replacement's job", []string{"a"}, 3, rack("old", 2), []*Machine{node("a")}, replacement("r", Working)),
	)
})

var _ = DescribeTable("Where a pod's volume is in zone b, a static pool gives up", func(want []string, stranded, replicas int, others ...*Machine) {
	volume := Volume("data", corev1.LabelTopologyZone, ZoneB)
	machines := append(others, node("a0", Zone(ZoneA), Busy, Busy), node("db", Zone(ZoneB), Running(Pod(Mounting("data")))))
	p := ClusterOf(pool(Replicas(replicas)), machines...).Inventory().Pools["pool"]
	p.FindPins(inventory.Volumes{{Namespace: "default", Name: "data"}: volume})
	proposal := scaledown.For(p)
	Expect(lo.Map(pack.Nodes(proposal.Remove...), func(n *inventory.Node, _ int) string { return n.Name() })).To(ConsistOf(want))
	Expect(proposal.Stranded).To(HaveLen(stranded))
},
	Entry("a busier node of another zone", []string{"a0"}, 0, 1),
	Entry("the pod's node, if another in its zone stays", []string{"db"}, 0, 2, node("b0", Zone(ZoneB), Busy, Busy)),
	Entry("only one of the two in that zone", []string{"b0", "a0"}, 0, 1, node("b0", Zone(ZoneB))),
	Entry("not the pod's node for one that is cordoned", []string{"b0", "a0"}, 0, 1, node("b0", Zone(ZoneB), Cordoned)),
	Entry("the last of the zone rather than a protected node", []string{"a0", "db"}, 1, 1, node("a1", Zone(ZoneA), DoNotDisrupt)),
)

var _ = It("A static pool gives up the named nodes and no others, whatever is lost, less one for each replica that is added", func() {
	Property(func(t *rapid.T, g Gomega) {
		count := func(name string, least, most int) int { return rapid.IntRange(least, most).Draw(t, name) }
		named, replicas := count("named", 1, 4), count("replicas", 0, 4)
		lost, rise := count("lost", 0, replicas), count("rise", 0, 5)
		nodePool := pool(Replicas(replicas + rise))
		nodePool.Generation = 3
		record := OnClaim(marks.RemoveRequestedAnnotationKey, fmt.Sprintf(`{"replicas":%d,"generation":2}`, replicas))
		machines := append(Alike(named, "pool", "named", Working, record), Alike(replicas-lost, "pool", "other", Priority(1))...)
		proposal := scaledown.For(ClusterOf(nodePool, machines...).Inventory().Pools["pool"])
		g.Expect(pack.Nodes(proposal.Remove...)).To(HaveLen(max(0, named-rise)))
		g.Expect(pack.Nodes(proposal.Remove...)).NotTo(ContainElement(HaveField("Name()", HavePrefix("other"))))
	})
})
