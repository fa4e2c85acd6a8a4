package integration

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/options"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("The rest after a pass that finds the drift budget full", func() {
	var (
		pool  *v1.NodePool
		first *Machine
	)
	BeforeEach(func() {
		pool, first = Pool("pool", ConsolidateAfter("Never"), Budget("1")), NewMachine("pool", "first", Drifted, Busy, Priority(1))
		create(pool)
		join(first, NewMachine("pool", "second", Drifted, Busy), NewMachine("pool", "roomy", CPUs(8), Busy))
	})
	resting := func(parallel bool, nextLook time.Duration) rig {
		GinkgoHelper()
		r := extended(func(o *options.Options) { o.ParallelDrift = parallel })
		r.execute(r.disrupt())
		Expect(deleted()).To(ConsistOf("first"))
		Expect(r.synced().loop().Reconcile(ctx)).To(HaveField("RequeueAfter", nextLook))
		return r
	}

	It("is core's without --parallel-drift", func() { resting(false, core.PollingPeriod) })

	It("ends under --parallel-drift once a drifted node's instance terminates", func() {
		r := resting(true, time.Second)
		editStatus(first.Claim, func(claim *v1.NodeClaim) { claim.StatusConditions().SetTrue(v1.ConditionTypeInstanceTerminating) })
		Expect(r.synced().chosen()).To(ConsistOf("second"))
	})

	It("otherwise lasts as long as core's", func() {
		r := resting(true, time.Second)
		patch(pool, `{"spec":{"disruption":{"budgets":[{"nodes":"2"}]}}}`)
		clock.Step(core.PollingPeriod - time.Second)
		Expect(r.chosen()).To(BeEmpty())
		clock.Step(time.Second)
		Expect(r.chosen()).To(ConsistOf("second"))
	})
})
