package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A rollout by domains", func() {
	const firstZone = corev1.LabelTopologyZone + "=" + ZoneA

	It("replaces a dynamic pool's old nodes one zone at a time, with a pause", func() {
		const pause = 15 * time.Second
		startKarpenter()
		nodes := poolIn(dynamicKind, []string{ZoneA, ZoneB})
		occupy(nodes)
		rollout := watchRollout(nodes)
		edit("pool", byZone, pausing(pause), createdBefore(time.Now().Add(time.Second)), Budget("100%"))
		expectBlocked(nodes[1], apis.ReasonRolloutPaused, "past replace-after", firstZone)
		rollout.expectTurns(pause, nodes[:1], nodes[1:])
		expectRunning("web", 2)
		Expect(history.Launched()).To(HaveLen(4))
	})

	DescribeTable("begins at replace-after's time, keeps the turn and the pause through kill -9, and takes a group that spans zones last",
		longRollout, SpecPriority(2), func(kind poolKind) {
			const pause = 35 * time.Second
			startKarpenter()
			zones := []string{ZoneA, ZoneA, ZoneB, ZoneB, ZoneA, ZoneB}
			nodes := poolIn(kind, zones, ByRack)
			first, second, rack := nodes[:2], nodes[2:4], nodes[4:]
			intoRack(rack...)
			occupy(nodes)
			early, late := startJob(on(first[0]), OnCompletion), startJob(on(second[0]), OnCompletion)
			protected := place(first[1], Protected)
			bootIn(5 * time.Second)
			rollout := watchRollout(nodes)

			By("waiting for the time")
			start := time.Now().Add(8 * time.Second).Truncate(time.Second)
			edit("pool", byZone, pausing(pause), createdBefore(start), Budget("2"))
			Eventually(conditionOf(first[0], v1.ConditionTypeDrifted), "30s", "200ms").Should(HavePrefix(apis.DriftReasonReplaceAfter))
			Expect(time.Now()).To(BeTemporally(">=", start))

			By("closing only the first zone's node for its job")
			expectClosed(first[0])
			Consistently(nodesThatAre).WithArguments(inventory.Closed).Should(ConsistOf(first[0].node))
			early.succeed()
			expectGone(first[0])

			// Nothing but the record says now that this zone has begun. Without it, the zone would be passed over.
			By("staying behind the node that cannot go")
			expectBlocked(second[1], apis.ReasonRolloutStuck, firstZone, first[1].node, string(apis.ReasonDoNotDisruptPod))
			crash()
			Consistently(rollout.Begun, loopTime).Should(ConsistOf(first[0]))
			kubectl("annotate pod %s %s-", protected.Name, v1.DoNotDisruptAnnotationKey)

			By("pausing")
			expectBlocked(second[1], apis.ReasonRolloutPaused, firstZone)
			paused := conditionOf(second[1], apis.ConditionTypeDisruptionBlocked)
			Eventually(kubectl).WithArguments("get noderemovals -o jsonpath={.items[*].status.turn.ended}").ShouldNot(BeEmpty())
			before := paused()
			crash()
			Consistently(paused, 8*time.Second).Should(Equal(before), "the pause must keep its end")
			Expect(nodesThatAre(inventory.Closed)).To(BeEmpty())

			By("going on")
			expectClosed(second[0])
			late.succeed()
			rollout.expectTurns(pause, first, second, rack)
			Expect(rollout.Peak()).To(Equal(2))
			expectRunning("web", len(nodes))
			replacements := settled("pool", len(nodes))
			Expect(history.Launched()).To(HaveLen(2 * len(nodes)))
			if kind == staticKind {
				Expect(lo.Map(replacements, func(m machine, _ int) string { return m.zone })).To(ConsistOf(zones))
			}
		}, inBothKinds)

	DescribeTable("keeps drift in a domain whose launch fails, and takes the nodes without the label last",
		longRollout, SpecPriority(1), func(kind poolKind) {
			const cell = "example.com/cell"
			startKarpenter("--parallel-drift")
			nodes := poolOf(kind, 4)
			unlabeled, second, first := nodes[:1], nodes[1:3], nodes[3:]
			kubectl("label node %s %s=1", first[0].node, cell)
			kubectl("label node %s %s %s=2", second[0].node, second[1].node, cell)
			occupy(nodes)
			bootIn(12 * time.Second)
			rollout := watchRollout(nodes)
			edit("pool", Key(apis.RolloutDomainLabelAnnotationKey, cell), NewTemplate, Budget("100%"))

			loseLaunch(len(nodes))
			// The condition has only the first blocker, which is AwaitingRecovery while a node of the turn boots.
			Eventually(func() string { return kubectl("scaledown why %s", second[0].node) }).
				Should(MatchRegexp(`(?s)(AwaitingRolloutTurn|RolloutStuck).*replaces\s+%s=1\s+first`, cell))
			expectBlocked(unlabeled[0], apis.ReasonAwaitingRolloutTurn, cell+"=2")
			rollout.expectTurns(0, first, second, unlabeled)
			expectRunning("web", len(nodes))
			settled("pool", len(nodes))
		}, inBothKinds)
})
