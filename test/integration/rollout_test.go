package integration

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kwok "sigs.k8s.io/karpenter/kwok/cloudprovider"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"
	corescheduling "sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/options"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("Steering from drifted nodes", func() {
	steering := func(o *options.Options) { o.SteerFromDriftedNodes = true }
	taintAll := func(r rig) rig {
		r.reconcile("scaledown.rollout")
		return r.synced()
	}
	BeforeEach(func() { create(Pool("pool", ConsolidateAfter("Never"))) })

	It("waits for the taints, and then launches a replacement instead of using a drifted node's room", func() {
		join(Alike(2, "pool", "n", Busy, ConditionFor(v1.ConditionTypeDrifted, 0))...)
		r := extended(steering)
		Expect(r.disrupt()).To(BeEmpty())
		clock.Step(5 * time.Second)
		Expect(taintAll(r).disrupt()).To(ConsistOf(HaveField("Replacements", HaveLen(1))))
	})

	DescribeTable("lifts the taint", func(stop PoolOption) {
		m := NewMachine("pool", "a", Drifted)
		join(m)
		r := taintAll(extended(steering))
		Expect(fresh(m.Node).Spec.Taints).To(HaveLen(1))
		pool := fresh(Pool("pool"))
		stop(pool)
		Expect(kube.Update(ctx, pool)).To(Succeed())
		taintAll(r)
		Expect(fresh(m.Node).Spec.Taints).To(BeEmpty())
	},
		Entry("under a budget of 0", Budget("0")),
		Entry("while the pace is unusable", Key(apis.RolloutPauseAnnotationKey, "long")),
	)

	It("does not stall a pool at its limits, whose pods fit on its other drifted nodes", func() {
		create(Pool("full", ConsolidateAfter("Never"), NodeLimit(1), func(pool *v1.NodePool) { pool.Spec.Template.Labels = map[string]string{"team": "a"} }))
		join(Alike(2, "full", "n", Drifted, Labeled("team", "a"), Running(Pod(Selecting("team", "a"))))...)
		r := taintAll(extended(steering))
		Expect(r.disrupt()).To(BeEmpty())
		Expect(taintAll(r).disrupt()).To(ConsistOf(HaveField("Replacements", BeEmpty())))
	})

	It("waits for the taints when a window opens, and no longer if they do not come", func() {
		join(Alike(2, "pool", "n", Busy, Drifted)...)
		r := extended(steering)
		Expect(r.disrupt()).To(BeEmpty())
		clock.Step(5 * time.Second)
		Expect(r.disrupt()).To(HaveLen(1))
	})

	It("taints only drifted nodes, and only under the flag", func() {
		drifted, current := NewMachine("pool", "drifted", Drifted), NewMachine("pool", "current")
		join(drifted, current)
		taintAll(extended(steering))
		Expect(fresh(drifted.Node).Spec.Taints).To(ConsistOf(corev1.Taint{Key: apis.DriftedTaintKey, Effect: corev1.TaintEffectPreferNoSchedule}))
		Expect(fresh(current.Node).Spec.Taints).To(BeEmpty())
		taintAll(extended())
		Expect(fresh(drifted.Node).Spec.Taints).To(BeEmpty())
	})
})

var _ = Describe("Batched replacements", func() {
	batching := func(o *options.Options) { o.BatchReplacements = true }
	// Only a smaller node each helps: the pods will not share one, nor take the anchor's room.
	loner := Running(Pod(App("loner"), func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
				TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			}},
		}}
	}))
	oversized := func(options ...MachineOption) []*Machine {
		return Alike(6, "pool", "n", append(options, CPUs(8), Consolidatable, loner)...)
	}

	DescribeTable("start under one wait, as many as allowed by",
		func(want, limit int, options ...PoolOption) {
			create(Pool("pool", options...))
			join(oversized()...)
			Expect(extended(batching, cappedAt(limit)).disrupt()).To(And(HaveLen(want), HaveEach(HaveField("Replacements", HaveLen(1)))))
			Expect(clock.waits).To(HaveLen(1))
		},
		Entry("the budget", 4, 0, Budget("4")),
		Entry("the cap", 3, 3),
		Entry("the floor", 2, 0, Key(apis.MinNodesAnnotationKey, "4")),
		Entry("nothing", 6, 0),
	)

	It("name the members of groups that they replace", func() {
		create(Pool("pool", Key(apis.AtomicGroupLabelAnnotationKey, corev1.LabelHostname)))
		join(oversized()...)
		Expect(extended(batching).disrupt()).To(HaveLen(6))
		Expect(launched()).To(HaveEach(HaveField("Annotations", HaveKey(marks.SuccessorOfAnnotationKey))))
	})

	It("take no more of a capacity reservation than it has", func() {
		reserveSmallNodes(2)
		create(Pool("pool", Require(v1.CapacityTypeLabelKey, v1.CapacityTypeOnDemand, v1.CapacityTypeReserved)))
		join(oversized()...)
		Expect(extended(batching).disrupt()).To(HaveLen(2))
		Expect(launched()).To(HaveEach(HaveField("Spec.Requirements", ContainElement(HaveField("Values", ConsistOf(v1.CapacityTypeReserved))))))
	})

	It("are one at a time without the flag", func() {
		create(Pool("pool"))
		join(oversized()...)
		Expect(extended().disrupt()).To(HaveLen(1))
	})

	It("never book the same room", func() {
		create(Pool("pool"))
		// Each node's large pod fits only into the one place that the anchor has.
		join(append(oversized(using("5")), anchor(CPUs(8), loner))...)
		Expect(extended(batching).disrupt()).To(ConsistOf(HaveField("Replacements", HaveLen(1))))
	})

	It("go on without a node that gains a job during validation", func() {
		create(Pool("pool"))
		machines := oversized()
		join(machines...)
		clock.duringValidation = func() { bind(machines[0], Pod(OnCompletion)) }
		Expect(extended(batching).chosen()).To(ConsistOf("n1", "n2", "n3", "n4", "n5"))
	})
})

// reserveSmallNodes adds a capacity reservation to the provider's offerings.
func reserveSmallNodes(capacity int) {
	provider, label := cloudProvider, cloudprovider.ReservationIDLabel
	DeferCleanup(func() { cloudProvider, cloudprovider.ReservationIDLabel = provider, label })
	// KWOK has no label for reservations. Any well-known one will do.
	cloudprovider.ReservationIDLabel = corev1.LabelTopologyRegion
	coreoptions.FromContext(ctx).FeatureGates.ReservedCapacity = true
	catalog := lo.Map(lo.Must(provider.GetInstanceTypes(ctx, nil)), func(it *cloudprovider.InstanceType, _ int) *cloudprovider.InstanceType {
		if it.Name != Small {
			return it
		}
		// A copy has whatever else this core asks of an offering that can be launched.
		reserved := new(*it.Offerings[0])
		reserved.Price, reserved.ReservationCapacity, reserved.Requirements = 0, capacity, corescheduling.NewLabelRequirements(map[string]string{
			v1.CapacityTypeLabelKey: v1.CapacityTypeReserved, corev1.LabelTopologyZone: ZoneA, cloudprovider.ReservationIDLabel: "small",
		})
		requirements := lo.Assign(it.Requirements)
		requirements[v1.CapacityTypeLabelKey] = corescheduling.NewRequirement(v1.CapacityTypeLabelKey, corev1.NodeSelectorOpIn, v1.CapacityTypeOnDemand, v1.CapacityTypeReserved)
		return &cloudprovider.InstanceType{
			Name: it.Name, Requirements: requirements, Capacity: it.Capacity, Overhead: it.Overhead, Offerings: append(slices.Clip(it.Offerings), reserved),
		}
	})
	cloudProvider = kwok.NewCloudProvider(ctx, kube, catalog)
}
