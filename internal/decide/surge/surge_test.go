package surge_test

import (
	"encoding/json"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	. "github.com/karpenter-scaledown/scaledown/internal/fixture"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

var _ = Describe("An attempt", func() {
	expecting, mustGo := surge.Attempt{Expected: sets.New[types.UID]("first")}, surge.Attempt{MustGo: true}
	refusedForLong := surge.Attempt{Since: Now.Add(-5 * time.Minute), Refusal: "forbidden"}

	DescribeTable("takes the step", func(a surge.Attempt, changes steps, step surge.Step, releases int, failure string) {
		plan := newScene(changes...).next(a)
		Expect(plan).To(And(HaveField("Step", step), HaveField("Release", HaveLen(releases))))
		Expect(plan.Failures).To(lo.Ternary(failure == "", BeEmpty(), ConsistOf(HaveField("Why", failure))))
	},
		Entry("releases", expecting, steps{}, surge.Wait, 1, ""),
		Entry("not before the node is tainted", mustGo, steps{func(s *scene) { s.old.Node.Spec.Taints = nil }}, surge.Wait, 0, ""),
		Entry("waits", expecting, steps{released, starting}, surge.Wait, 0, ""),
		Entry("proceeds", expecting, steps{released, succeeded}, surge.Proceed, 0, ""),
		Entry("proceeds past the deadline too", expecting, steps{overdue, succeeded}, surge.Proceed, 0, ""),
		Entry("undoes", expecting, steps{overdue, starting}, surge.Undo, 0, "no successor was Ready within 5m0s: second is not available on node new"),
		Entry("drains a node that must go", mustGo, steps{overdue}, surge.Proceed, 0, "no successor was Ready within 5m0s: ReplicaSet web-abc12 has made none"),
		Entry("gives up on a pod that cannot be released", refusedForLong, steps{}, surge.Undo, 0, "it could not be released within 5m0s: forbidden"),
		Entry("undoes for a roll", expecting, steps{released, rolled}, surge.Undo, 0, string(inventory.RollingOut)),
		Entry("lets a void pod be handed back before a drain", mustGo, steps{released, scaledTo(0)}, surge.Wait, 0, ""),
		Entry("passes over a pod that was refused from the start", surge.Attempt{}, steps{rolled}, surge.Proceed, 0, ""),
		Entry("undoes for one that has been refused since", expecting, steps{rolled}, surge.Undo, 0, string(inventory.RollingOut)),
		Entry("undoes for one that no longer asks", expecting, steps{unannotated}, surge.Undo, 0, "it no longer asks for a surge"),
		Entry("does not wait for one that has ended", expecting, steps{released, onPod(Finished)}, surge.Proceed, 0, ""),
	)

	It("proceeds only if every pod has a Ready successor, or its node must go and its time is up", func() {
		Property(func(t *rapid.T, g Gomega) {
			stages := []steps{{}, {released}, {released, starting}, {released, succeeded}, {overdue, starting}, {overdue, succeeded}}
			var nodes []*inventory.Node
			drawn := rapid.SliceOfN(rapid.IntRange(0, len(stages)-1), 1, 4).Draw(t, "stages")
			for _, i := range drawn {
				nodes = append(nodes, newScene(stages[i]...).node())
			}
			a := surge.Attempt{Since: Now, MustGo: rapid.Bool().Draw(t, "must go")}
			plan, late, open := surge.Next(a, nodes, Now), lo.Contains(drawn, 4), lo.Some(drawn, []int{0, 1, 2})
			g.Expect(plan.Step == surge.Undo).To(Equal(late && !a.MustGo))
			g.Expect(plan.Step == surge.Proceed).To(Equal(!open && (!late || a.MustGo)))
			g.Expect(plan.Release).To(HaveLen(lo.Ternary(plan.Step == surge.Wait, lo.Count(drawn, 0), 0)))
		})
	})
})

var _ = Describe("Undoing", func() {
	DescribeTable("hands a pod back", func(back, followed bool, changes steps) {
		Expect(surge.HandsBack(newScene(changes...).surge(), followed, Now)).To(Equal(back))
	},
		Entry("not while its attempt waits", false, true, steps{overdue}),
		Entry("not before core has given its node back", false, false, steps{released}),
		Entry("once it has", true, false, steps{released, succeeded, givenBack}),
		Entry("at its deadline, if core never does", true, false, steps{overdue, succeeded}),
		Entry("at once if it is void", true, true, steps{released, scaledTo(0)}),
		Entry("not from a drain that its successor is ready for", false, false, steps{overdue, succeeded, deleted}),
		Entry("from a drain that has waited in vain", true, false, steps{overdue, starting, deleted}),
	)

	record := func(s *scene, undone marks.Undone) {
		s.old.Claim.Annotations[apis.SurgeUndoneAnnotationKey] = string(lo.Must(json.Marshal(undone)))
	}

	It("backs off from a minute up to an hour, through interruptions, and starts afresh for another pod", func() {
		s := newScene(overdue)
		fail := func() time.Duration {
			n := s.node()
			undone := surge.UndoneRecord(n, "", surge.Next(surge.Attempt{}, []*inventory.Node{n}, Now).Failures, Now)
			record(s, undone)
			Expect(s.node().FailedSurges(Now)).To(HaveLen(1))
			Expect(s.node().FailedSurges(undone.RetryAt)).To(BeEmpty())
			record(s, surge.UndoneRecord(s.node(), "a restart", nil, Now))
			Expect(s.node().FailedSurges(Now)).To(BeEmpty())
			return undone.RetryAt.Sub(Now)
		}
		Expect(lo.Times(9, func(int) float64 { return fail().Minutes() })).To(Equal([]float64{1, 2, 4, 8, 16, 32, 60, 60, 60}))
		s.pod.UID = "other"
		Expect(fail()).To(Equal(time.Minute))
	})

	It("ranks the node behind its replacement until the successor has stopped", func() {
		s := newScene(released, givenBack)
		Expect(order.TierOf(s.node())).To(Equal(order.CannotDrain))
		marks.RestorePod(s.pod)
		record(s, marks.Undone{At: Now.Add(-time.Minute)})
		Expect(order.TierOf(s.node())).To(Equal(order.CannotDrain))
		record(s, marks.Undone{At: Now.Add(-3 * time.Minute)})
		Expect(order.TierOf(s.node())).To(Equal(order.NeedsEvictions))
	})
})
