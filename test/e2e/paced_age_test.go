package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = DescribeTable("A rollout by age counts from initialization, waits for its budget, and pauses after each budget's worth through kill -9",
	longRollout, SpecPriority(1), func(kind poolKind) {
		const age, pause = time.Minute, 30 * time.Second
		startKarpenter()
		// Counted from their creation, the nodes would come due earlier than the spread allows.
		bootIn(10 * time.Second)
		nodes := poolOf(kind, 4, Key(apis.ReplaceAfterAnnotationKey, age.String()), pausing(pause))
		occupy(nodes)
		rollout := watchRollout(nodes)

		for _, m := range nodes {
			expectBlocked(m, apis.ReasonBudgetExhausted, "past replace-after")
		}
		for _, claim := range claims() {
			drifted, initialized := inventory.Condition(&claim, v1.ConditionTypeDrifted), inventory.Condition(&claim, v1.ConditionTypeInitialized)
			Expect(drifted).To(HaveField("Reason", apis.DriftReasonReplaceAfter))
			Expect(drifted.LastTransitionTime.Sub(initialized.LastTransitionTime.Time)).To(And(
				BeNumerically(">=", age-age/10), BeNumerically("<=", age+5*time.Second)))
		}
		Expect(rollout.Begun()).To(BeEmpty())

		edit("pool", Budget("2"))
		Eventually(rollout.Begun).Should(HaveLen(2))
		first := rollout.Begun()
		second := lo.Without(nodes, first...)
		expectBlocked(second[0], apis.ReasonAwaitingRolloutTurn, "a batch of 2 nodes")
		expectBlocked(second[0], apis.ReasonRolloutPaused, "a batch of 2 nodes")
		crash()
		rollout.expectTurns(pause, first, second)
		Expect(rollout.Peak()).To(Equal(2))

		By("replacing the replacements in their turn, until the key is taken away")
		third := machine{claim: history.Launched()[len(nodes)]}
		expectBlocked(third, apis.ReasonRolloutPaused, "past replace-after")
		kubectl("annotate nodepool pool %s-", apis.ReplaceAfterAnnotationKey)
		Eventually(conditionOf(third, v1.ConditionTypeDrifted)).Should(BeEmpty())
		Consistently(history.Launched, pause+loopTime).Should(HaveLen(2 * len(nodes)))
		expectRunning("web", len(nodes))
	}, inBothKinds)
