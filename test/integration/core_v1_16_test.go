//go:build core_v1_16

package integration

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	kwok "sigs.k8s.io/karpenter/kwok/cloudprovider"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/controllers/node/termination/terminator"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/core/adapter"
	"github.com/karpenter-scaledown/scaledown/internal/core/gate"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/options"
	"github.com/karpenter-scaledown/scaledown/internal/version"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func drainWith(t *terminator.Terminator, node *corev1.Node) error { return t.Drain(ctx, node, nil) }

// rebooting is a provider that would resolve all drift in place.
type rebooting struct{ cloudprovider.CloudProvider }

func (rebooting) GetDriftStatus(context.Context, *v1.NodeClaim) (cloudprovider.DriftStatus, error) {
	return cloudprovider.DriftStatus{Action: cloudprovider.RebootNode, Reason: "ImageDrift"}, nil
}

var _ = Describe("On v1.16", Label("cores"), func() {
	DescribeTable("InPlaceDrift reboots no node past the engine, in", func(pool *v1.NodePool) {
		switchOn("InPlaceDrift")
		provider := cloudProvider
		DeferCleanup(func() { cloudProvider = provider })
		cloudProvider = rebooting{provider}
		m := NewMachine("pool", "a", Busy, Drifted)
		inventory.Condition(m.Claim, v1.ConditionTypeDrifted).Reason = "ImageDrift"
		create(pool)
		join(m)
		Expect(extended().disrupt()).To(ConsistOf(HaveField("Replacements", HaveLen(1))))
		Expect(inventory.Condition(fresh(m.Claim), core.Rebooting)).To(BeNil())
		Expect(loggedAtStart(version.Core())).To(ContainElement(ContainSubstring("InPlaceDrift")))
	}, Entry("a dynamic pool", Pool("pool")), Entry("a static pool", Pool("pool", Replicas(1))))

	DescribeTable("a node that core's back-off keeps says until when, and then goes, in", func(pool *v1.NodePool, parallel bool) {
		switchOn("NodePoolDriftBackoff")
		m := NewMachine("pool", "a", Busy, Drifted)
		create(pool)
		join(m)
		r := extended(func(o *options.Options) { o.ParallelDrift = parallel })
		type failures interface {
			Fail(*v1.NodePool, time.Time) bool
		}
		Expect(lo.Must(adapter.Held[failures](part[gate.Queue](r).Queue)).Fail(fresh(pool), clock.Now())).To(BeTrue())
		Expect(r.disrupt()).To(BeEmpty())
		Expect(recorder.Events()).To(ContainElement(HaveField("Reason", "DisruptionBackoff")))
		until, _ := lo.Must(adapter.BackoffOf(part[gate.Queue](r).Queue, recorder))(fresh(pool))
		r.explain()
		Expect(conditionOf(m)).To(And(HaveField("Reason", "ReplacementFailing"), HaveField("Message", ContainSubstring("Karpenter tries no other until "+words.Time(until)))))
		clock.SetTime(until.Add(time.Second))
		Expect(r.chosen()).To(ConsistOf("a"))
	}, Entry("a dynamic pool", Pool("pool"), false), Entry("one under --parallel-drift", Pool("pool"), true), Entry("a static pool", Pool("pool", Replicas(1)), false))

	It("repair still tells core's state why it has left a node", func() {
		switchOn("NodeRepair")
		m := NewMachine("pool", "a", Running(Pod(CPU("1000"))))
		m.Node.Status.Conditions = append(m.Node.Status.Conditions, corev1.NodeCondition{Type: kwok.KWOKUnhealthyCondition, Status: corev1.ConditionTrue})
		create(Pool("pool"))
		join(m)
		reasonAfter := func(r rig) string {
			Expect(r.disrupt()).To(BeEmpty())
			return coreState.DeepCopyNodes()[0].RepairBlockedReason()
		}
		byStock := reasonAfter(stock())
		Expect(byStock).NotTo(BeEmpty())
		Expect(reasonAfter(extended())).To(Equal(byStock))
	})
})
