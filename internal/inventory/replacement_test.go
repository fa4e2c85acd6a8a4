package inventory_test

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A node that was initialized an hour ago", func() {
	after := func(value string) *v1.NodePool { return Pool("pool", Key(apis.ReplaceAfterAnnotationKey, value)) }
	initialized := func(ago time.Duration) MachineOption {
		return func(m *Machine) {
			inventory.Condition(m.Claim, v1.ConditionTypeInitialized).LastTransitionTime.Time = Now.Add(-ago)
		}
	}
	neverInitialized := func(m *Machine) { inventory.Condition(m.Claim, v1.ConditionTypeInitialized).Status = "Unknown" }
	markedDue := func(m *Machine) {
		Drifted(m)
		inventory.Condition(m.Claim, v1.ConditionTypeDrifted).Reason = apis.DriftReasonReplaceRequested
	}
	fromTemplate := func(pool *v1.NodePool) {
		pool.Spec.Template.Annotations = map[string]string{apis.ReplaceAnnotationKey: "true"}
	}

	DescribeTable("is due",
		func(want inventory.Due, pool *v1.NodePool, options ...MachineOption) {
			n := ClusterOf(pool, NewMachine("pool", "a", options...)).Inventory().Nodes[0]
			Expect(n.Due).To(Equal(want))
			Expect(n.Drifted()).To(Equal(want != inventory.NotDue))
		},
		Entry("not without a key", inventory.NotDue, Pool("pool")),
		Entry("at its age", inventory.DueByAge, after("1h")),
		Entry("not more than a tenth sooner", inventory.NotDue, after("67m")),
		Entry("not for the time that it took to start", inventory.NotDue, after("1h"), initialized(time.Minute)),
		Entry("not while it is starting", inventory.NotDue, after("1m"), neverInitialized),
		Entry("though a reboot has initialized it anew", inventory.DueByAge, after("1h"), initialized(time.Minute), Condition(core.Rebooting)),
		Entry("if it was created before a time that has come", inventory.DueByAge, after("2030-01-01T12:00:00Z")),
		Entry("not before that time", inventory.NotDue, after("2030-01-01T12:00:01Z")),
		Entry("not if it was created within that second", inventory.NotDue, after("2030-01-01T11:00:00.9Z")),
		Entry("not under an unusable age", inventory.NotDue, after("59s")),
		Entry("on request, whatever its age", inventory.DueByRequest, after("1h"), ToReplace),
		Entry("on a request to its Node", inventory.DueByRequest, Pool("pool"), OnNode(apis.ReplaceAnnotationKey, " True")),
		Entry("not on a request that every new node gets", inventory.NotDue, Pool("pool", fromTemplate), ToReplace),
		Entry("no longer once the request is taken back, though its condition lags", inventory.NotDue, Pool("pool"), markedDue),
		Entry("still, if it is draining by then", inventory.DueByRequest, Pool("pool"), markedDue, Deleting),
	)

	It("comes due within the last tenth of any age", func() {
		Property(func(t *rapid.T, g Gomega) {
			age, m := time.Duration(rapid.Int64Range(60, 1e8).Draw(t, "seconds"))*time.Second, NewMachine("pool", "a", initialized(0))
			m.Claim.UID = types.UID(rapid.String().Draw(t, "uid"))
			dueIn := ClusterOf(after(age.String()), m).Inventory().Nodes[0].ReplaceAt.Sub(Now)
			g.Expect(dueIn).To(And(BeNumerically("<=", age), BeNumerically(">=", age-age/10)))
		})
	})

	It("does not come due together with the others of its age", func() {
		nodes := ClusterOf(after("1000h"), Alike(200, "pool", "n")...).Inventory().Nodes
		byTenth := lo.CountValuesBy(nodes, func(n *inventory.Node) time.Duration {
			return (n.ReplaceAt.Sub(Now) + time.Hour - time.Second) / (10 * time.Hour)
		})
		Expect(slices.Max(lo.Values(byTenth))).To(BeNumerically("<=", 40))
	})
})
