package integration

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A key that has no effect", func() {
	plain := func(*v1.NodePool) {}
	BeforeEach(func() { announceExtension() })

	DescribeTable("gets a note in why and in plan", func(want string, poolKey PoolOption, options ...MachineOption) {
		create(Pool("pool", Replicas(2), poolKey))
		join(NewMachine("pool", "a", append(options, Rack("x"), atReplicasReported)...), NewMachine("pool", "b", Rack("x"), atReplicasReported))
		for _, line := range []string{"why", "why a", "plan pool --replicas=0"} {
			Expect(newShell().out(line)).To(ContainSubstring("Note: on "+want), line)
		}
	},
		Entry("for do-not-evict", "Pod default/a-0, karpenter.sh/do-not-evict has had no effect since Karpenter v1", plain,
			Running(Pod(Annotated("karpenter.sh/do-not-evict", "true")))),
		Entry("for a capital in a pod's do-not-disrupt", `Pod default/a-0, karpenter.sh/do-not-disrupt is "True"`, plain,
			Running(Pod(Annotated(v1.DoNotDisruptAnnotationKey, "True")))),
		Entry("for the same on a Node", `Node a, karpenter.sh/do-not-disrupt is "True"`, plain, OnNode(v1.DoNotDisruptAnnotationKey, "True")),
		Entry("for a typo", "NodePool pool, karpenter.sh/max-completion-wiat is unknown and has no effect; the known key is karpenter.sh/max-completion-wait",
			Key("karpenter.sh/max-completion-wiat", "1h")),
		Entry("for a label", "Node a, karpenter.sh/deprovisioning-priority is a label, but is read only as an annotation", plain,
			Labeled(apis.DeprovisioningPriorityAnnotationKey, "5")),
		Entry("for the wrong kind of object", "Node a, karpenter.sh/min-nodes is read only on a NodePool", plain, OnNode(apis.MinNodesAnnotationKey, "1")),
		Entry("for a priority on one member", "NodePool pool, karpenter.sh/deprovisioning-priority is 5 on a but 0 on b", ByRack, Priority(5)),
		Entry("for a group label that no node has", `NodePool pool, karpenter.sh/atomic-group-label is "example.com/rakc", but no node`,
			Key(apis.AtomicGroupLabelAnnotationKey, "example.com/rakc")),
	)

	It("is not seen where the keys are right", func() {
		create(Pool("pool", Replicas(2), ByRack, Key(apis.MaxCompletionWaitAnnotationKey, "1h")))
		join(Alike(2, "pool", "n", Rack("x"), Priority(5), atReplicasReported, Running(Pod(Annotated(v1.DoNotDisruptAnnotationKey, "30m"))))...)
		extended().explain()
		Expect(newShell().out("why")).NotTo(ContainSubstring("Note"))
		Expect(published(apis.EventGroupLabelUnused)).To(BeEmpty())
	})

	It("gets one Warning if it is a group label that no node has", func() {
		create(Pool("pool", Key(apis.AtomicGroupLabelAnnotationKey, "example.com/rakc")))
		join(member("a"))
		r := extended()
		r.explain()
		r.explain()
		Expect(published(apis.EventGroupLabelUnused)).To(ConsistOf(HavePrefix(`NodePool/pool: karpenter.sh/atomic-group-label is "example.com/rakc"`)))
	})
})
