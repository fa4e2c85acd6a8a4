package integration

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A rollout zone by zone", func() {
	var pool *v1.NodePool
	var a, b *Machine
	start := func(options ...PoolOption) rig {
		pool = Pool("pool", append([]PoolOption{ZoneByZone, ConsolidateAfter("Never"), Require(corev1.LabelTopologyZone, ZoneA, ZoneB, ZoneC)}, options...)...)
		a, b = NewMachine("pool", "a", Drifted, Busy), NewMachine("pool", "b", Drifted, Busy, Zone(ZoneB))
		create(pool)
		join(a, b, anchor(Zone(ZoneC)))
		return extended()
	}
	zonesLaunched := func() []string {
		return lo.FlatMap(launched(), func(claim *v1.NodeClaim, _ int) []string {
			return lo.FindOrElse(claim.Spec.Requirements, v1.NodeSelectorRequirementWithMinValues{},
				func(r v1.NodeSelectorRequirementWithMinValues) bool { return r.Key == corev1.LabelTopologyZone }).Values
		})
	}

	It("has its turn on record before a node is touched, so that it outlasts a restart", func() {
		Expect(start().chosen()).To(ConsistOf("a"))
		abandon()
		annotate(b.Claim, apis.DeprovisioningPriorityAnnotationKey, "9")
		Expect(extended().chosen()).To(ConsistOf("a"))
	})

	It("keeps the pause through the loss of its record, and then through a restart", func() {
		r := start(Key(apis.RolloutPauseAnnotationKey, "10m"))
		r.seeGo("a")
		clock.Step(time.Hour)
		remove(a.Pods[0], a.Node)
		coreState.DeleteNode("a")
		r.lose(a.Claim)
		r.settle()
		unannotate(pool, marks.RolloutAnnotationKey)
		r.after(5 * time.Minute)

		r = extended().after(5*time.Minute - time.Second)
		Expect(r.chosen()).To(BeEmpty())
		Expect(conditionOf(b)).To(And(HaveField("Reason", BeEquivalentTo(apis.ReasonRolloutPaused)), HaveField("Message", ContainSubstring("until 2030-01-01T13:10:00Z"))))
		Expect(r.after(time.Second).chosen()).To(ConsistOf("b"))
	})

	It("takes its record away with the key", func() {
		r := start()
		r.disrupt()
		Expect(fresh(pool).Annotations).To(HaveKey(marks.RolloutAnnotationKey))
		unannotate(pool, apis.RolloutDomainLabelAnnotationKey)
		r.settle()
		Expect(fresh(pool).Annotations).NotTo(HaveKey(marks.RolloutAnnotationKey))
	})

	It("replaces a static node within its zone", func() {
		Expect(start(Replicas(3)).chosen()).To(ConsistOf("a"))
		Expect(zonesLaunched()).To(ConsistOf(ZoneA))
	})

	It("replaces a static node anywhere once the pool has dropped its zone", func() {
		Expect(start(Replicas(3), Require(corev1.LabelTopologyZone, ZoneB, ZoneC)).chosen()).To(ConsistOf("a"))
		Expect(zonesLaunched()).To(ConsistOf(ZoneB, ZoneC))
	})

	It("warns of a label that no node has", func() {
		start(Key(apis.RolloutDomainLabelAnnotationKey, "example.com/zone")).settle()
		Expect(published(apis.EventDomainLabelUnused)).To(ConsistOf(And(HavePrefix("NodePool/pool"), ContainSubstring("example.com/zone"))))
	})
})
