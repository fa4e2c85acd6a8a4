package surge_test

import (
	"encoding/json"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/decide/scaledown"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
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
		Entry("waits for a rollout that overtakes a node that must go", surge.Attempt{MustGo: true, Expected: expecting.Expected}, steps{rolled}, surge.Wait, 0, ""),
		Entry("but not for ever", surge.Attempt{MustGo: true, Expected: expecting.Expected, Since: refusedForLong.Since}, steps{rolled}, surge.Proceed, 0, ""),
		Entry("undoes for do-not-disrupt", expecting, steps{released, succeeded, onPod(Protected)}, surge.Undo, 0, "it has do-not-disrupt"),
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
			g.Expect(plan.Step).To(Equal(lo.If(late && !a.MustGo, surge.Undo).ElseIf(open, surge.Wait).Else(surge.Proceed)))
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
		Entry("not between the end of its attempt and the delete", false, true, steps{overdue, succeeded}),
		Entry("from a drain whose budget stays closed all the same", true, true, steps{releasedFor(10 * time.Minute), succeeded, deleted, func(s *scene) {
			s.PDBs = []*policyv1.PodDisruptionBudget{PDB("web", "web")}
		}}),
		Entry("from a drain that has waited in vain", true, true, steps{overdue, starting, deleted}),
	)

	It("backs off from a minute up to an hour, and starts afresh for another pod", func() {
		s := newScene(overdue)
		fail := func() time.Duration {
			n := s.node()
			undone, failed := surge.BackOff(n, surge.Next(surge.Attempt{}, []*inventory.Node{n}, Now).Failures, Now)
			Expect(failed).To(BeTrue())
			s.old.Claim.Annotations[marks.SurgeUndoneAnnotationKey] = string(lo.Must(json.Marshal(undone)))
			Expect(s.node().FailedSurges(Now)).To(HaveLen(1))
			Expect(s.node().FailedSurges(undone.RetryAt)).To(BeEmpty())
			return undone.RetryAt.Sub(Now)
		}
		Expect(lo.Times(9, func(int) float64 { return fail().Minutes() })).To(Equal([]float64{1, 2, 4, 8, 16, 32, 60, 60, 60}))
		s.pod.UID = "other"
		Expect(fail()).To(Equal(time.Minute))
	})

	DescribeTable("has a static pool give up", func(chosen string, changes steps) {
		s := newScene(released, starting, givenBack)
		Replicas(2)(s.Pools[0])
		OnClaim(marks.SuccessorOfAnnotationKey, "old")(s.new)
		s.Machines = append(s.Machines, NewMachine("pool", "next", Drifted, Priority(1), Busy))
		for _, change := range changes {
			change(s)
		}
		Expect(pack.Nodes(scaledown.For(s.Inventory().Pools["pool"]).Remove...)).To(ConsistOf(HaveField("Name()", chosen)))
	},
		Entry("the replacement, though the successor is still there", "new", steps{}),
		Entry("another node if that is protected", "next", steps{func(s *scene) { DoNotDisrupt(s.new) }}),
	)
})
