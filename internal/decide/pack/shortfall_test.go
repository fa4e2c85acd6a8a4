package pack_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("Where two of three nodes of 4 CPUs are replaced, the floor lacks", func() {
	shortfall := func(key, value string) pack.Shortfall {
		inv := ClusterOf(Pool("pool", Key(key, value)), Alike(3, "pool", "a")...).Inventory()
		return pack.ShortfallWithout(inv.Pools["pool"], inv.Nodes[:2])
	}
	DescribeTable("this", func(key, value string, want pack.Shortfall) { Expect(shortfall(key, value)).To(Equal(want)) },
		Entry("nothing above it", apis.MinNodesAnnotationKey, "1", pack.Shortfall{}),
		Entry("one node", apis.MinNodesAnnotationKey, "2", pack.Shortfall{"nodes": 1}),
		Entry("no more than goes, in a pool that is below it", apis.MinNodesAnnotationKey, "9", pack.Shortfall{"nodes": 2}),
		Entry("each node, if it is unusable", apis.MinNodesAnnotationKey, "few", pack.Shortfall{"nodes": 2}),
		Entry("some capacity", apis.MinResourcesAnnotationKey, "cpu=10", pack.Shortfall{"cpu": 6000}),
		Entry("no more capacity than goes", apis.MinResourcesAnnotationKey, "cpu=100", pack.Shortfall{"cpu": 8000}),
	)

	It("less once a node has come", func() {
		small := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}
		Expect(pack.Shortfall{"nodes": 1, "cpu": 6000}.Less(small)).To(Equal(pack.Shortfall{"cpu": 4000}))
	})
})
