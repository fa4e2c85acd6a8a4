package integration

import (
	"context"
	"errors"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	nodeclaimdisruption "sigs.k8s.io/karpenter/pkg/controllers/nodeclaim/disruption"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/due"
	"github.com/karpenter-scaledown/scaledown/internal/core/adapter/cloud"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// driftReason is empty unless the Drifted condition is True.
func driftReason(m *Machine) string {
	drifted := inventory.Condition(fresh(m.Claim), v1.ConditionTypeDrifted)
	return lo.Ternary(drifted.IsTrue(), lo.FromPtr(drifted).Reason, "")
}

// driftingCloud gives one answer about the drift of every NodeClaim.
type driftingCloud struct {
	reason cloudprovider.DriftReason
	err    error
}

func (c *driftingCloud) check(context.Context, *v1.NodeClaim) (cloudprovider.DriftReason, error) {
	return c.reason, c.err
}

var _ = Describe("A node that is due", func() {
	It("is marked at its age, stays so under core's own controller, and is cleared with the key", func() {
		pool, m := Pool("pool", Key(apis.ReplaceAfterAnnotationKey, "2h")), NewMachine("pool", "a")
		create(pool)
		join(m)
		r := extended()
		result, err := part[*due.Controller](r).Reconcile(ctx, fresh(m.Claim))
		Expect(err).NotTo(HaveOccurred())
		Expect(result.RequeueAfter).To(And(BeNumerically(">=", 48*time.Minute), BeNumerically("<=", time.Hour)))
		r.after(result.RequeueAfter - time.Second)
		Expect(driftReason(m)).To(BeEmpty())
		r.after(time.Second).reconcile("nodeclaim.disruption")
		Expect(driftReason(m)).To(Equal(apis.DriftReasonReplaceAfter))
		unannotate(pool, apis.ReplaceAfterAnnotationKey)
		r.settle()
		Expect(driftReason(m)).To(BeEmpty())
	})

	It("is found by the watches when its Node or its NodePool is annotated", func() {
		pool, m := Pool("pool"), NewMachine("pool", "a")
		create(pool)
		join(m)
		manager := newManager()
		Expect(manager.GetFieldIndexer().IndexField(ctx, &v1.NodeClaim{}, "status.providerID", func(o client.Object) []string {
			return []string{o.(*v1.NodeClaim).Status.ProviderID}
		})).To(Succeed())
		run(manager, part[*due.Controller](extended()))
		annotate(m.Node, apis.ReplaceAnnotationKey, "true")
		Eventually(driftReason).WithArguments(m).Should(Equal(apis.DriftReasonReplaceRequested))
		unannotate(m.Node, apis.ReplaceAnnotationKey)
		Eventually(driftReason).WithArguments(m).Should(BeEmpty())
		annotate(pool, apis.ReplaceAfterAnnotationKey, "30m")
		Eventually(driftReason).WithArguments(m).Should(Equal(apis.DriftReasonReplaceAfter))
	})

	It("is marked while the cloud does not answer, and yields to real drift", func() {
		m, answer := NewMachine("pool", "a", ToReplace), &driftingCloud{err: errors.New("throttled")}
		create(Pool("pool"))
		join(m)
		marker := nodeclaimdisruption.NewController(clock, kube, due.Provider(cloud.WithDriftCheck(cloudProvider, answer.check), sourceOn(kube)))
		Expect(marker.Reconcile(ctx, fresh(m.Claim))).Error().NotTo(HaveOccurred())
		Expect(driftReason(m)).To(Equal(apis.DriftReasonReplaceRequested))
		answer.reason, answer.err = "ImageDrift", nil
		Expect(marker.Reconcile(ctx, fresh(m.Claim))).Error().NotTo(HaveOccurred())
		Expect(driftReason(m)).To(Equal("ImageDrift"))
		answer.reason, answer.err = "", errors.New("throttled")
		Expect(marker.Reconcile(ctx, fresh(m.Claim))).Error().To(MatchError(ContainSubstring("throttled")))
		Expect(driftReason(m)).To(Equal("ImageDrift"))
	})

	for kind, options := range map[string][]PoolOption{"dynamic": {ConsolidateAfter("Never")}, "static": {Replicas(1)}} {
		Context("on request, in a "+kind+" pool,", func() {
			var m *Machine
			var r rig
			BeforeEach(func() {
				m = NewMachine("pool", "a", Busy, ToReplace)
				create(Pool("pool", options...))
				join(m)
				r = extended().settle()
				Expect(r.disrupt()).To(ConsistOf(HaveField("Replacements", HaveLen(1))))
			})

			It("goes once its replacement is ready", func() {
				r.execute(part[queue](r).GetCommands())
				Expect(deleted()).To(BeEmpty())
				r.seeGo("a")
			})

			DescribeTable("stays, and no failure is blamed, if the request is taken back",
				func(meanwhile func()) {
					meanwhile()
					unannotate(m.Claim, apis.ReplaceAnnotationKey)
					r.execute(part[queue](r).GetCommands())
					Expect(part[queue](r).GetCommands()).To(BeEmpty())
					Expect(deleted()).NotTo(ContainElement("a"))
					Expect(fresh(m.Node).Spec.Taints).To(BeEmpty())
					annotate(m.Claim, apis.ReplaceAnnotationKey, "true")
					r.explain()
					Expect(conditionOf(m).Message).NotTo(ContainSubstring("failed"))
				},
				Entry("while the replacement boots", func() {}),
				Entry("when it has just become ready", initializeLaunched),
			)

			It("goes without the request if it has drifted meanwhile", func() {
				unannotate(m.Claim, apis.ReplaceAnnotationKey)
				editStatus(m.Claim, func(claim *v1.NodeClaim) { claim.StatusConditions().SetTrue(v1.ConditionTypeDrifted) })
				initializeLaunched()
				r.execute(part[queue](r).GetCommands())
				Expect(deleted()).To(ConsistOf("a"))
			})
		})
	}

	It("waits for the Drifted budget, and for do-not-disrupt in spite of a grace period", func() {
		pool, m := Pool("pool", Budget("0"), ConsolidateAfter("Never")), NewMachine("pool", "a", ToReplace, Grace(time.Hour), Running(Pod(Protected)))
		create(pool)
		join(m, NewMachine("pool", "b", ToReplace, Busy))
		r := extended().settle()
		Expect(r.chosen()).To(BeEmpty())
		change(pool, Budget("2"))
		Expect(r.chosen()).To(ConsistOf("b"))
		r.execute(part[queue](r).GetCommands())
		// Core has nominated a for the pod of b.
		Expect(r.after(time.Minute).synced().chosen()).To(BeEmpty())
		unannotate(m.Pods[0], v1.DoNotDisruptAnnotationKey)
		Expect(r.synced().chosen()).To(ConsistOf("a"))
	})
})
