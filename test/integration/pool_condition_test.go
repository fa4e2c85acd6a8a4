package integration

import (
	"time"

	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func poolCondition(pool *v1.NodePool, conditionType string) status.Condition {
	return lo.FindOrElse(fresh(pool).Status.Conditions, status.Condition{}, func(c status.Condition) bool { return c.Type == conditionType })
}

var _ = Describe("The ScaleDownBlocked condition", func() {
	var pool *v1.NodePool
	var machines []*Machine
	var r rig
	blocked := func() string {
		c := poolCondition(pool, apis.ConditionTypeScaleDownBlocked)
		Expect(c.ObservedGeneration).To(Equal(fresh(pool).Generation))
		return string(c.Status) + " " + c.Reason + ": " + c.Message
	}
	BeforeEach(func() {
		pool, machines = Pool("pool", Replicas(2)), Alike(2, "pool", "n", Working)
		create(pool)
		join(machines...)
		r = extended().settle()
	})

	It("follows the pool and its generation, and leaves Ready as core wrote it", func() {
		Expect(blocked()).To(Equal("False NotBlocked: "))
		ready := poolCondition(pool, status.ConditionReady)
		change(pool, Budget("1"))
		r.settle()
		Expect(blocked()).To(HavePrefix("False"))
		scale(pool, 1)
		r.settle()
		Expect(blocked()).To(HavePrefix("True AwaitingCompletion: NodePool pool has 2 nodes for 1 replicas, because 1 must wait"))
		Expect(poolCondition(pool, status.ConditionReady)).To(And(Equal(ready), HaveField("Status", BeEquivalentTo("True"))))
		finish(machines[0].Pods[0])
		r.settle()
		Expect(blocked()).To(HavePrefix("False"))
	})

	It("is written only on a change", func() {
		version := fresh(pool).ResourceVersion
		r.after(time.Hour)
		Expect(fresh(pool).ResourceVersion).To(Equal(version))
		annotate(pool, apis.AtomicScaleDownAnnotationKey, "maybe")
		r.settle()
		Expect(blocked()).To(And(HavePrefix("True InvalidConfiguration"), ContainSubstring(`"maybe"`)))
	})

	It("goes with cleanup, which leaves core's", func() {
		newShell().out("cleanup --timeout=100ms")
		Expect(fresh(pool).Status.Conditions).To(And(ContainElement(HaveField("Type", "Ready")), Not(ContainElement(HaveField("Type", HavePrefix("ScaleDown"))))))
	})
})
