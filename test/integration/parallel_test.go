package integration

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/options"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("Drift whose pods would move to a node that is still starting", func() {
	inParallel := func(o *options.Options) { o.ParallelDrift = true }
	var old, booting *Machine
	BeforeEach(func() {
		old = NewMachine("pool", "old", Drifted, Busy)
		booting = NewMachine("pool", "booting", Unregistered, Condition(v1.ConditionTypeLaunched))
		create(Pool("pool", ConsolidateAfter("Never")))
		join(old, booting)
	})

	It("does not start without the flag", func() {
		Expect(extended().disrupt()).To(BeEmpty())
	})

	It("starts under --parallel-drift, buys nothing, and drains only once that node is ready", func() {
		r := extended(inParallel)
		commands := r.disrupt()
		Expect(commands).To(ConsistOf(HaveField("Replacements", BeEmpty())))
		r.execute(commands)
		Expect(deleted()).To(BeEmpty())
		r.after(2 * time.Minute)
		Expect(conditionOf(old)).To(And(HaveField("Reason", BeEquivalentTo(apis.ReasonAwaitingReplacement)), HaveField("Message", ContainSubstring("NodeClaim booting"))))
		editStatus(booting.Claim, func(claim *v1.NodeClaim) { claim.StatusConditions().SetTrue(v1.ConditionTypeInitialized) })
		r.execute(commands)
		Expect(deleted()).To(ConsistOf("old"))
	})

	It("is given up if that node is lost", func() {
		r := extended(inParallel)
		commands := r.disrupt()
		r.lose(booting.Claim)
		r.execute(commands)
		Expect(part[queue](r).GetCommands()).To(BeEmpty())
		Expect(deleted()).To(BeEmpty())
		Expect(r.synced().disrupt()).To(ConsistOf(HaveField("Replacements", HaveLen(1))))
	})
})
