package integration

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// requiring matches a NodeClaim that allows exactly these values of a label.
func requiring(label string, values ...string) OmegaMatcher {
	return HaveField("Spec.Requirements", ContainElement(And(HaveField("Key", label), HaveField("Values", ConsistOf(values)))))
}

var _ = Describe("Drift in a pool with a floor", func() {
	const tiny, small, large = "c-1x-amd64-linux", "c-4x-amd64-linux", "c-8x-amd64-linux"
	types := func(names ...string) PoolOption { return Require(corev1.LabelInstanceTypeStable, names...) }
	of := func(names ...string) OmegaMatcher { return requiring(corev1.LabelInstanceTypeStable, names...) }
	minNodes := func(floor string) PoolOption { return Key(apis.MinNodesAnnotationKey, floor) }
	minCPU := func(floor string) PoolOption { return Key(apis.MinResourcesAnnotationKey, "cpu="+floor) }
	idle := Running()
	cpuLimit := func(limit string) PoolOption {
		return func(pool *v1.NodePool) { pool.Spec.Limits = v1.Limits{corev1.ResourceCPU: resource.MustParse(limit)} }
	}

	DescribeTable("replaces one of two nodes with 4 CPUs by", func(pool []PoolOption, node MachineOption, want OmegaMatcher) {
		create(Pool("pool", append(pool, ConsolidateAfter("Never"))...))
		join(NewMachine("pool", "old", Drifted, node), NewMachine("pool", "new", Running(Pod(CPU("3800m")))))
		r := extended()
		Expect(r.chosen()).To(ConsistOf("old"))
		Expect(launched()).To(want)
		if len(launched()) > 0 {
			r.execute(part[queue](r).GetCommands())
			Expect(deleted()).To(BeEmpty(), "the new node comes first")
		}
		r.seeGo("old")
	},
		Entry("nothing, above the floor", []PoolOption{minNodes("1")}, idle, BeEmpty()),
		Entry("the same type, in the same zone", []PoolOption{minNodes("2"), types(tiny, small, large), Require(corev1.LabelTopologyZone, ZoneA, ZoneB)}, Zone(ZoneB),
			ConsistOf(And(of(small), requiring(corev1.LabelTopologyZone, ZoneB)))),
		Entry("no smaller type, where its own is gone", []PoolOption{minNodes("2"), types(tiny, large)}, idle, ConsistOf(of(large))),
		Entry("one node only, below the floor", []PoolOption{minNodes("5")}, idle, HaveLen(1)),
		Entry("one node, where the floor is unusable", []PoolOption{minNodes("two")}, idle, HaveLen(1)),
		Entry("one node, at limits that equal the floor", []PoolOption{minCPU("8"), cpuLimit("8")}, idle, HaveLen(1)),
		Entry("the node that its pods need anyway", []PoolOption{minNodes("2")}, using("2"), HaveLen(1)),
		Entry("that node, made large enough", []PoolOption{minCPU("8"), types(tiny, small, large)}, using("500m"), ConsistOf(of(small, large))),
		Entry("as many small nodes as make up the resource", []PoolOption{minCPU("7"), types(tiny)}, idle, HaveLen(3)),
	)

	It("keeps the capacity type, and the labels that the pool chooses among", func() {
		create(Pool("pool", minNodes("1"), Require(v1.CapacityTypeLabelKey, v1.CapacityTypeSpot, v1.CapacityTypeOnDemand), Require("team", "a", "b", "c")))
		join(NewMachine("pool", "old", Drifted, Labeled("team", "b"), Labeled(v1.CapacityTypeLabelKey, v1.CapacityTypeOnDemand)))
		Expect(extended().chosen()).To(ConsistOf("old"))
		Expect(launched()).To(ConsistOf(And(requiring(v1.CapacityTypeLabelKey, v1.CapacityTypeOnDemand), requiring("team", "b"))))
	})

	It("buys no further node beside one that has never become ready, and names that", func() {
		old := NewMachine("pool", "old", Drifted)
		create(Pool("pool", minNodes("1")))
		join(old, NewMachine("pool", "bad", Unregistered))
		r := extended()
		Expect(r.chosen()).To(BeEmpty())
		Expect(r.says(old)).To(And(HavePrefix("AwaitingReplacement"), ContainSubstring("A floor needs the node"), ContainSubstring("bad")))
	})

	It("replaces each member of a group, before any goes", func() {
		create(Pool("pool", ByRack, minNodes("3")))
		join(Alike(3, "pool", "n", Rack("r1"), Drifted)...)
		Expect(extended().disrupt()).To(ConsistOf(And(HaveField("Candidates", HaveLen(3)), HaveField("Replacements", HaveLen(3)))))
	})

	It("keeps a node for which nothing can be launched, and says so", Label("wayout:allowNewNode"), func() {
		pool, m := Pool("pool", minNodes("1"), cpuLimit("2")), NewMachine("pool", "a", Drifted)
		create(pool)
		join(m)
		r := extended()
		Expect(r.chosen()).To(BeEmpty())
		Expect(r.says(m)).To(And(HavePrefix("ReplacementFailing"), ContainSubstring("A floor of NodePool pool needs the node"), ContainSubstring("limits")))
		r.expectAdvice("a", "allowNewNode")
		patch(pool, `{"spec":{"limits":null}}`)
		editStatus(pool, func(pool *v1.NodePool) {
			for i := range pool.Status.Conditions {
				pool.Status.Conditions[i].ObservedGeneration = pool.Generation
			}
		})
		r.seeGo("a")
	})
})
