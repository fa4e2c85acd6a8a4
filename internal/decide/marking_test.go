package decide_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("While core is still marking a pool's nodes as drifted", func() {
	marked := func(ago time.Duration) MachineOption { return ConditionFor(v1.ConditionTypeDrifted, ago) }
	node := func(name string, options ...MachineOption) []*Machine {
		return []*Machine{NewMachine("pool", name, options...)}
	}
	dynamic := func(machines ...[]*Machine) *world {
		return worldOf(0, []*v1.NodePool{Pool("pool", Budget("100%")), Pool("other")}, machines...)
	}
	preferred := func() []*Machine { return node("preferred", Busy, Priority(1)) }

	It("a node that waits says so", func() {
		Expect(dynamic(node("a", Busy, marked(time.Second)), preferred()).reports()["a"]).To(keptFor(apis.ReasonAwaitingRolloutTurn, "higher priority"))
	})

	DescribeTable("a marked node", func(want decide.Step, w *world) {
		Expect(w.reports()["a"].Step).To(Equal(want))
	},
		Entry("waits for one with a higher priority", decide.Keep, dynamic(node("a", Busy, marked(time.Second)), preferred())),
		Entry("waits in a static pool too", decide.Keep, worldOf(0, []*v1.NodePool{Pool("pool", Replicas(2))}, node("a", marked(time.Second)), preferred())),
		Entry("is not closed for its jobs", decide.Keep, dynamic(node("a", Working, marked(time.Second)), preferred())),
		Entry("waits on while further marks arrive", decide.Keep,
			dynamic(node("a", Busy, marked(20*time.Second)), node("b", Busy, marked(time.Second)), preferred())),
		Entry("goes after 30 seconds, though marks still arrive", decide.Start,
			dynamic(node("a", Busy, marked(30*time.Second)), node("b", Busy, marked(time.Second)), preferred())),
		Entry("goes once the marks have stopped", decide.Start, dynamic(node("a", Busy, marked(5*time.Second)), preferred())),
		Entry("goes where a wrong clock puts its mark in the future", decide.Start, dynamic(node("a", Busy, marked(-time.Hour)), preferred())),
		Entry("closes once the marks have stopped", decide.Close, dynamic(node("a", Working, marked(5*time.Second)), preferred())),
		Entry("stays closed", decide.Close,
			dynamic(node("a", Working, marked(time.Second), Tainted(inventory.Closed, time.Second)), preferred())),
		Entry("goes at once where the priorities are equal", decide.Start, dynamic(node("a", Busy, marked(0)), node("b", Busy))),
		Entry("goes at once where it has the highest priority", decide.Start, dynamic(node("a", Busy, marked(0), Priority(2)), preferred())),
		Entry("waits for a higher one that core may not offer yet", decide.Keep,
			dynamic(node("a", Busy, marked(0)), node("b", Busy, marked(0), Priority(1)))),
		Entry("goes at once beside a higher one that was marked earlier", decide.Start,
			dynamic(node("a", Busy, marked(0)), node("b", Busy, marked(5*time.Second), Priority(1)))),
		Entry("goes at once where the higher one is of another pool", decide.Start,
			dynamic(node("a", Busy, marked(0)), Alike(1, "other", "b", Busy, Priority(1)))),
		Entry("goes at once where it was asked for", decide.Start,
			dynamic(node("a", Busy, OnClaim(apis.ReplaceAnnotationKey, "true")), preferred())),
	)
})
