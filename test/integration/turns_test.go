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
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var carriesTurn = HaveField("Status.Turn", Not(BeNil()))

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
		Expect(kube.DeleteAllOf(ctx, &v1alpha1.NodeRemoval{})).To(Succeed())
		r.after(5 * time.Minute)
		Expect(storedRemovals()).To(ContainElement(carriesTurn))

		r = extended().after(5*time.Minute - time.Second)
		Expect(r.chosen()).To(BeEmpty())
		Expect(conditionOf(b)).To(And(HaveField("Reason", BeEquivalentTo(apis.ReasonRolloutPaused)), HaveField("Message", ContainSubstring("until 2030-01-01T13:10:00Z"))))
		Expect(r.after(time.Second).chosen()).To(ConsistOf("b"))
	})

	It("keeps the pause though its record is lost while no controller runs", func() {
		r := start(Key(apis.RolloutPauseAnnotationKey, "10m"))
		r.seeGo("a")
		remove(a.Pods[0], a.Node)
		coreState.DeleteNode("a")
		r.lose(a.Claim)
		r.settle()
		Expect(kube.DeleteAllOf(ctx, &v1alpha1.NodeRemoval{})).To(Succeed())
		r = extended().after(10*time.Minute - time.Second)
		Expect(r.chosen()).To(BeEmpty())
		Expect(r.after(time.Second).chosen()).To(ConsistOf("b"))
	})

	It("takes over the pause that an earlier release kept on the pool", func() {
		r := start(Key(apis.RolloutPauseAnnotationKey, "10m"), func(pool *v1.NodePool) {
			SetTurn(pool, &marks.Turn{Label: corev1.LabelTopologyZone, Domain: marks.Domain{Value: ZoneC}, Since: Now.Add(-time.Hour), Ended: Now.Add(-time.Minute)})
		})
		r.settle()
		Expect(fresh(pool).Annotations).NotTo(HaveKey(marks.RolloutAnnotationKey))
		r = extended().after(9*time.Minute - time.Second)
		Expect(r.chosen()).To(BeEmpty())
		Expect(r.after(time.Second).chosen()).To(ConsistOf("a"))
	})

	It("starts no more nodes while its turn cannot be stored, and says so", Label("wayout:allowRecords"), func() {
		start()
		join(NewMachine("pool", "a2", Drifted, Busy))
		refuse := true
		r := extendedOn(onRecord(func(*v1alpha1.NodeRemoval) error { return lo.Ternary(refuse, errForbidden, nil) }))
		first := r.chosen()
		Expect(first).To(HaveLen(1))
		next := lo.Without([]string{"a", "a2"}, first...)[0]
		r.seeGo(first[0])
		By("waiting until core no longer keeps the node's room for the evicted pod")
		Expect(r.after(time.Minute).chosen()).To(BeEmpty())
		r.expectAdvice(next, "allowRecords")
		refuse = false
		r.after(time.Minute).seeGo(next)
	})

	It("takes its turn off the record with the key", func() {
		r := start()
		r.disrupt()
		Expect(storedRemovals()).To(ConsistOf(carriesTurn))
		unannotate(pool, apis.RolloutDomainLabelAnnotationKey)
		r.settle()
		Expect(storedRemovals()).To(ConsistOf(Not(carriesTurn)))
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
