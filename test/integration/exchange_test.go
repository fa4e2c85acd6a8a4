package integration

import (
	"context"
	"errors"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	kwok "sigs.k8s.io/karpenter/kwok/cloudprovider"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/state/informer"
	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/core/wiring"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// launched returns the NodeClaims that core has created.
func launched() []*v1.NodeClaim {
	return lo.Filter(lo.ToSlicePtr(claims()), func(claim *v1.NodeClaim, _ int) bool { return claim.GenerateName != "" })
}

func namesOf(claims []*v1.NodeClaim) []string {
	return lo.Map(claims, func(claim *v1.NodeClaim, _ int) string { return claim.Name })
}

// initializeLaunched brings every replacement up.
func initializeLaunched() {
	GinkgoHelper()
	for _, claim := range launched() {
		claim.StatusConditions().SetTrue(v1.ConditionTypeInitialized)
		Expect(kube.Status().Update(ctx, claim)).To(Succeed())
	}
}

// abandon leaves the cluster as a restart does in the middle of an exchange: with its replacements, and no decision.
func abandon() {
	GinkgoHelper()
	for _, claim := range launched() {
		// As the provider's own controllers would, so that a deleted one can be seen.
		patch(claim, `{"metadata":{"finalizers":[%q]}}`, v1.TerminationFinalizer)
	}
	for _, claim := range claims() {
		Expect(claim.StatusConditions().Clear(v1.ConditionTypeDisruptionReason)).To(Succeed())
		Expect(kube.Status().Update(ctx, &claim)).To(Succeed())
	}
	coreState = newCoreState()
}

// lose takes a NodeClaim away, as an interruption or a failed launch does.
func (r rig) lose(claim *v1.NodeClaim) {
	GinkgoHelper()
	remove(claim)
	Expect(part[*informer.NodeClaimController](r).Reconcile(ctx, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(claim)})).Error().NotTo(HaveOccurred())
}

var _ = Describe("The exchange of a group", func() {
	atomic := Key(apis.AtomicScaleDownAnnotationKey, "true")

	It("is finished though the member that core follows has gone", func() {
		create(Pool("pool", atomic, Replicas(3)))
		join(Alike(3, "pool", "n", Drifted)...)
		r := extended()
		members := lo.Map(r.disrupt()[0].Candidates, func(c *coredisruption.Candidate, _ int) *v1.NodeClaim { return c.NodeClaim })
		r.lose(members[0].DeepCopy())
		initializeLaunched()
		run(newManager(), part[queue](r))
		Eventually(deleted).Should(ConsistOf(namesOf(members[1:])))
		Eventually(part[queue](r).GetCommands).Should(BeEmpty())
	})

	DescribeTable("leaves an atomic static pool at its replicas when it is abandoned",
		func(size int, meanwhile func(rig, *v1.NodePool), options ...MachineOption) {
			coreoptions.FromContext(ctx).FeatureGates.NodeRepair = true
			pool := Pool("pool", atomic, Replicas(size))
			create(pool)
			join(append(Alike(size-1, "pool", "n"), NewMachine("pool", "a", options...))...)
			r := extended()
			Expect(r.disrupt()).To(HaveLen(1))
			meanwhile(r, pool)
			abandon()
			Expect(scaleDown(fresh(pool), kube, kube)).To(Succeed())
			Expect(deleted()).To(And(HaveLen(len(claims())-size), HaveEach(BeElementOf(namesOf(launched())))))
		},
		Entry("by drift", 2, func(rig, *v1.NodePool) {}, Drifted),
		Entry("by the drift of a group of one", 1, func(rig, *v1.NodePool) {}, Drifted),
		Entry("by the repair of one member", 2, func(rig, *v1.NodePool) {}, MachineOption(func(m *Machine) {
			NeedsCore("v1.15", "repair as a disruption method")
			NotReady(m)
		})),
		Entry("after a member has gone", 3, func(r rig, _ *v1.NodePool) {
			r.lose(part[queue](r).GetCommands()[0].Candidates[0].NodeClaim.DeepCopy())
		}, Drifted),
		Entry("after core has made up for a replacement that failed to launch", 2, func(r rig, _ *v1.NodePool) {
			r.lose(launched()[0])
			r.reconcile("static.provisioning")
			Expect(launched()).To(HaveLen(2))
		}, Drifted),
	)

	It("keeps what is launched for a lost replacement out of every group that has lost one", func() {
		pool := Pool("pool", ByRack, Replicas(4))
		create(pool)
		join(append(Alike(2, "pool", "x", Rack("x"), Drifted), Alike(2, "pool", "y", Rack("y"), Drifted)...)...)
		r := extended()
		Expect(r.disrupt()).To(HaveLen(2))
		for _, claim := range launched() {
			r.lose(claim)
		}
		r.reconcile("static.provisioning")
		Expect(launched()).To(HaveEach(WithTransform(func(claim *v1.NodeClaim) int {
			return marks.UIDs(claim, marks.SuccessorOfAnnotationKey).Len()
		}, Equal(4))))
	})

	It("does not take the nodes of a scale-up for its replacements", func() {
		pool := Pool("pool", ByRack, Replicas(2))
		create(pool)
		join(member("a", Drifted), member("b"))
		r := extended()
		r.disrupt()
		scale(pool, 3)
		r.reconcile("static.provisioning")
		Expect(lo.Map(launched(), func(claim *v1.NodeClaim, _ int) bool {
			return lo.HasKey(claim.Annotations, marks.SuccessorOfAnnotationKey)
		})).
			To(ConsistOf(true, true, false))
	})

	It("costs no other group its place when it is abandoned", func() {
		pool, old := Pool("pool", ByRack, Replicas(4)), member("a", Drifted, Busy)
		create(pool)
		join(append(Alike(2, "pool", "healthy", Rack("y")), old, member("b", Busy))...)
		join(Alike(2, "pool", "new", Rack("x"), OnClaim(marks.SuccessorOfAnnotationKey, string(old.Claim.UID)))...)
		Expect(scaleDown(pool, kube, kube)).To(Succeed())
		Expect(deleted()).To(ConsistOf("new0", "new1"))
		Expect(published(apis.EventScaleDownSelected)).To(HaveEach(HaveSuffix(": empty; launched for a replacement that was abandoned")))
	})

	DescribeTable("waits, and does not terminate first, for room that terminating nodes will give back", func(terminating int) {
		switchOn("TerminateFirstDrift")
		create(Pool("pool", ByRack, Replicas(2), NodeLimit(4)))
		a, going := member("a", Drifted), Alike(terminating, "pool", "going", Unregistered)
		join(append(going, a, member("b"))...)
		for _, m := range going {
			Expect(kube.Delete(ctx, m.Claim)).To(Succeed())
		}
		r := extended()
		Expect(r.disrupt()).To(BeEmpty())
		r.explain()
		Expect(conditionOf(a).Reason).To(Equal("NodeLimitReached"))
		for _, m := range going {
			r.lose(m.Claim)
		}
		Expect(r.disrupt()).To(ConsistOf(HaveField("Replacements", HaveLen(2))))
	}, Entry("some of it", 1), Entry("all of it", 2))

	It("does not terminate first for a reservation that its abandoned replacements still fill", func() {
		switchOn("TerminateFirstDrift")
		reserved := fillReservation()
		create(Pool("pool", ByRack, Replicas(2), Require(v1.CapacityTypeLabelKey, v1.CapacityTypeReserved)))
		a := member("a", Drifted, reserved)
		join(a, member("b", reserved))
		going := NewMachine("pool", "going", OnClaim(marks.SuccessorOfAnnotationKey, string(a.Claim.UID)), Unregistered)
		join(going)
		Expect(kube.Delete(ctx, going.Claim)).To(Succeed())
		r := extended()
		Expect(r.disrupt()).To(BeEmpty())
		r.lose(going.Claim)
		Expect(r.disrupt()).To(ConsistOf(And(HaveField("Candidates", HaveLen(2)), HaveField("Replacements", BeEmpty()))))
	})

	It("is not tried again at once when its launches fail", func() {
		create(Pool("pool", ByRack, ConsolidateAfter("Never")))
		join(member("a", Drifted, using("3")), member("b", using("3")))
		r := extendedOn(refusingLaunchesIn("pool"))
		Expect(r.loop().Reconcile(ctx)).Error().To(MatchError(ContainSubstring("no quota")))
		Expect(r.synced().disrupt()).To(BeEmpty())
		clock.Step(time.Minute)
		Expect(r.synced().loop().Reconcile(ctx)).Error().To(MatchError(ContainSubstring("no quota")))
	})
})

func refusingLaunchesIn(pool string) client.Client {
	return interceptor.NewClient(kube, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, object client.Object, opts ...client.CreateOption) error {
			if object.GetLabels()[v1.NodePoolLabelKey] == pool {
				return errors.New("no quota")
			}
			return c.Create(ctx, object, opts...)
		},
	})
}

// fillReservation makes the provider offer nothing but a full reservation, and returns what puts a machine into it.
func fillReservation() MachineOption {
	provider, label := cloudProvider, cloudprovider.ReservationIDLabel
	DeferCleanup(func() { cloudProvider, cloudprovider.ReservationIDLabel = provider, label })
	// KWOK has no label for reservations. Any well-known one will do.
	cloudprovider.ReservationIDLabel = corev1.LabelTopologyRegion
	labels := map[string]string{v1.CapacityTypeLabelKey: v1.CapacityTypeReserved, cloudprovider.ReservationIDLabel: "full"}
	cloudProvider = kwok.NewCloudProvider(ctx, kube, []*cloudprovider.InstanceType{{
		Name: Small, Overhead: &cloudprovider.InstanceTypeOverhead{},
		Offerings: cloudprovider.Offerings{{Available: true, Requirements: scheduling.NewLabelRequirements(labels)}},
	}})
	return func(m *Machine) {
		for key, value := range labels {
			Labeled(key, value)(m)
		}
	}
}

// After a restart of the API server, a cache can be half a minute behind.
var _ = It("Core launches nothing for a static group while it has not seen all its members", func() {
	pool := Pool("pool", Replicas(2), Key(apis.AtomicScaleDownAnnotationKey, "true"))
	create(pool)
	r := extended()
	Expect(coreState.Synced(ctx)).To(BeTrue())
	join(Alike(2, "pool", "a")...)
	run(newManager(), part[wiring.Provisioning](r))
	Consistently(claims, time.Second).Should(HaveLen(2))

	r.synced()
	scale(pool, 3)
	Eventually(claims).Should(HaveLen(3))
})
