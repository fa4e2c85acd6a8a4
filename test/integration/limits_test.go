package integration

import (
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A floor", func() {
	DescribeTable("keeps the nodes that are in service, and lets go of those that are", func(key, value string, out MachineOption) {
		create(Pool("pool", Key(key, value)))
		join(append(Alike(2, "pool", "good", Consolidatable, Priority(1)), Alike(2, "pool", "out", Consolidatable, out)...)...)
		r := extended()
		Expect(append(r.chosen(), r.chosen()...)).To(ConsistOf("out0", "out1"))
	},
		Entry("NotReady", apis.MinNodesAnnotationKey, "2", NotReady),
		Entry("cordoned", apis.MinNodesAnnotationKey, "2", Cordoned),
		Entry("NotReady, under min-resources", apis.MinResourcesAnnotationKey, "cpu=8", NotReady),
	)

	DescribeTable("holds while a device plugin is away", func(launchedWith string, goes int) {
		gpus := func(m *Machine) {
			with := func(list corev1.ResourceList, amount string) corev1.ResourceList {
				return lo.Assign(list, corev1.ResourceList{"example.com/gpu": resource.MustParse(amount)})
			}
			m.Claim.Status.Capacity, m.Node.Status.Capacity = with(m.Claim.Status.Capacity, launchedWith), with(m.Node.Status.Capacity, "0")
		}
		create(Pool("pool", Key(apis.MinResourcesAnnotationKey, "example.com/gpu=16")))
		join(append(Alike(3, "pool", "gpu", Consolidatable, gpus), NewMachine("pool", "plain", Consolidatable))...)
		Expect(extended().chosen()).To(And(ContainElement("plain"), HaveLen(1+goes)))
	},
		Entry("by what the nodes were launched with", "8", 1),
		Entry("for all its nodes, where the provider does not know the resource", "0", 0),
	)
})

var _ = DescribeTable("A group with a NotReady member goes under a budget of 100%", func(kind PoolOption, options ...MachineOption) {
	create(Pool("pool", ByRack, kind), Pool("spare"))
	join(append(Alike(3, "pool", "n", append(options, Rack("x"), Consolidatable)...), member("sick", append(options, NotReady)...), NewMachine("spare", "roomy", Busy, DoNotDisrupt))...)
	Expect(extended().chosen()).To(ConsistOf("n0", "n1", "n2", "sick"))
},
	Entry("by emptiness", Budget("100%")),
	Entry("by consolidation", Budget("100%"), Busy),
	Entry("by drift", ConsolidateAfter("Never"), Drifted),
	Entry("by static drift", Replicas(4), Drifted),
)

var _ = Describe("The cap", func() {
	It("does not count drained nodes whose instances the cloud will not terminate", func() {
		create(Pool("pool"))
		stuck := Alike(2, "pool", "stuck", Condition(v1.ConditionTypeDrained))
		join(append(stuck, NewMachine("pool", "idle", Consolidatable))...)
		for _, m := range stuck {
			Expect(kube.Delete(ctx, m.Claim)).To(Succeed())
		}
		Expect(extended(cappedAt(2)).chosen()).To(BeEmpty())
		for _, m := range stuck {
			editStatus(m.Claim, func(claim *v1.NodeClaim) { claim.StatusConditions().SetTrue(v1.ConditionTypeVolumesDetached) })
		}
		Expect(extended(cappedAt(2)).chosen()).To(ConsistOf("idle"))
	})

	It("holds when a static pool shrinks just as drift takes one of its nodes", func() {
		pool := Pool("pool", Replicas(2))
		create(pool)
		join(NewMachine("pool", "old", Drifted), NewMachine("pool", "first", Priority(1)))
		var r rig
		var once sync.Once
		r = extendedOn(onPatch(func(client.Object) bool {
			once.Do(func() {
				defer GinkgoRecover()
				scale(pool, 1)
				r.reconcile("static.deprovisioning")
			})
			return false
		}), cappedAt(1))
		Expect(r.chosen()).To(ConsistOf("old"))
		Expect(deleted()).To(BeEmpty())
	})
})
