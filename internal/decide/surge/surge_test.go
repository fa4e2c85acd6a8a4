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
	refusedForLong := surge.Attempt{Since: Now.Add(-5 * time.Minute), Progress: surge.Progress{Refusal: "forbidden"}}
	tooLong := surge.Attempt{Since: refusedForLong.Since, Expected: expecting.Expected}
	crowded := func(recheck surge.Recheck, since time.Time) surge.Attempt {
		return surge.Attempt{Since: since, Recheck: recheck, Progress: surge.Progress{Crowded: sets.New[types.UID]("large")}}
	}
	lateDrain := surge.Attempt{Since: tooLong.Since, MustGo: true, Draining: true}
	under := func(budgets int) func(*scene) {
		return func(s *scene) {
			s.PDBs = lo.Times(budgets, func(int) *policyv1.PodDisruptionBudget { return SinglePDB("web", NoneUnavailable) })
		}
	}
	withLarge := func(s *scene) { Running(Pod(Named("large")))(s.old) }
	const noRoom = "with the successors where they landed, there is no room for default/large"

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
		Entry("keeps its replacements through a roll", expecting, steps{released, rolled}, surge.Wait, 0, ""),
		Entry("and through a scale-down", expecting, steps{released, scaledTo(0)}, surge.Wait, 0, ""),
		Entry("undoes a consolidation that has crowded a pod out", crowded(surge.GiveUp, Now), steps{withLarge, released, starting}, surge.Undo, 0, noRoom),
		Entry("has drift wait for that pod's node", crowded(surge.AwaitRoom, Now), steps{withLarge, released, succeeded}, surge.Wait, 0, ""),
		Entry("which may never come", crowded(surge.AwaitRoom, tooLong.Since), steps{withLarge, released, succeeded}, surge.Undo, 0, noRoom),
		Entry("counts the wait from a pod's turn", surge.Attempt{Since: tooLong.Since, Progress: surge.Progress{TurnAt: Now}}, steps{}, surge.Wait, 1, ""),
		Entry("releases late in a drain that a successor would free", lateDrain, steps{deleted, under(1)}, surge.Wait, 1, "it could not be released within 5m0s"),
		Entry("but in no other", lateDrain, steps{deleted, under(2)}, surge.Wait, 0, "it could not be released within 5m0s"),
		Entry("never ends in a drain", surge.Attempt{MustGo: true, Draining: true}, steps{deleted, released, succeeded}, surge.Wait, 0, ""),
		Entry("lets a void pod be handed back before a drain", mustGo, steps{released, scaledTo(0)}, surge.Wait, 0, ""),
		Entry("waits for a rollout that overtakes a node that must go", mustGo, steps{rolled}, surge.Wait, 0, ""),
		Entry("but not for ever", surge.Attempt{MustGo: true, Expected: expecting.Expected, Since: refusedForLong.Since}, steps{rolled}, surge.Proceed, 0, ""),
		Entry("undoes for do-not-disrupt", expecting, steps{onPod(Protected)}, surge.Undo, 0, "it has do-not-disrupt"),
		Entry("passes over a pod that was refused from the start", surge.Attempt{}, steps{rolled}, surge.Proceed, 0, ""),
		Entry("waits for an obstacle that has come since", expecting, steps{rolled}, surge.Wait, 0, ""),
		Entry("and undoes if that stays", tooLong, steps{rolled}, surge.Undo, 0, string(inventory.RollingOut)),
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
			s.new.Pods[0].Status.Conditions[0].LastTransitionTime.Time = Now.Add(-5 * time.Minute)
		}}),
		Entry("not before that budget has had time to count a late successor", false, true, steps{releasedFor(10 * time.Minute), succeeded, deleted, func(s *scene) {
			s.PDBs = []*policyv1.PodDisruptionBudget{PDB("web", "web")}
		}}),
		Entry("not from a drain whose successor is late", false, false, steps{overdue, starting, deleted}),
	)

	It("backs off from a minute up to an hour, also for another pod of the Deployment", func() {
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
		Expect(s.node().FailedSurges(Now)).To(HaveLen(1))
		Expect(fail()).To(Equal(time.Hour))
	})

	It("backs off from a removal that was given up, once", func() {
		s := newScene(released, givenBack)
		n := s.node()
		undone, failed := surge.BackOff(n, surge.Abandoned(n, Now), Now)
		Expect(failed).To(BeTrue())
		s.old.Claim.Annotations[marks.SurgeUndoneAnnotationKey] = string(lo.Must(json.Marshal(undone)))
		Expect(surge.Abandoned(s.node(), Now)).To(BeEmpty())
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

var _ = DescribeTable("A drain holds a pod's eviction", func(held bool, a surge.Attempt, changes steps) {
	Expect(surge.Held(a, newScene(append(changes, deleted)...).node(), Now)).To(HaveLen(lo.Ternary(held, 1, 0)))
},
	Entry("until it is released", true, surge.Attempt{Since: Now, MustGo: true, Draining: true}, steps{}),
	Entry("but not for ever", false, surge.Attempt{Since: Now.Add(-5 * time.Minute), MustGo: true, Draining: true}, steps{}),
	Entry("not without an attempt", false, surge.Attempt{}, steps{}),
	Entry("while its successor starts, or has been lost", true, surge.Attempt{}, steps{released, starting}),
	Entry("not once that is Ready", false, surge.Attempt{}, steps{released, succeeded}),
	Entry("not past its deadline", false, surge.Attempt{}, steps{overdue, starting}),
)
