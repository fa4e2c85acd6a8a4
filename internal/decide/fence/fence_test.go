package fence_test

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/fence"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func node(name string, options ...MachineOption) *Machine {
	return NewMachine("pool", name, options...)
}

func poolOf(machines []*Machine, options ...PoolOption) *inventory.Pool {
	return ClusterOf(Pool("pool", options...), machines...).Inventory().Pools["pool"]
}

func fenceFor(replicas int, named ...*Machine) *marks.Fence {
	return &marks.Fence{Replicas: int64(replicas), Counted: true, Nodes: lo.Map(named, func(m *Machine, _ int) marks.FencedNode {
		return marks.FencedNode{UID: m.Claim.UID, NodeClaim: m.Claim.Name, Node: m.Claim.Status.NodeName}
	})}
}

func fenced(pool *v1.NodePool) {
	NodeLimit(0)(pool)
	Budget(marks.FenceBudget)(pool)
}

func recording(f *marks.Fence) PoolOption {
	return func(pool *v1.NodePool) { marks.SetFence(pool, f) }
}

func stamped(pod *corev1.Pod) { marks.Hold(pod) }

func tainted(m *Machine) { m.Node.Spec.Taints = []corev1.Taint{marks.FenceTaint} }

func counted(nodes int) PoolOption {
	return func(pool *v1.NodePool) { pool.Status.Nodes = new(int64(nodes)) }
}

func draining(m *Machine) {
	Deleting(m)
	m.Node.DeletionTimestamp, m.Node.Spec.Taints = m.Claim.DeletionTimestamp, []corev1.Taint{v1.DisruptedNoScheduleTaint}
}

var disrupting = Condition(v1.ConditionTypeDisruptionReason)

var _ = Describe("A fence", func() {
	plan := func(a, b *Machine, options ...PoolOption) (*marks.Fence, error) {
		pool := poolOf([]*Machine{a, b}, append(options, Replicas(2))...)
		return fence.Plan(pool, fence.Named(pool, fenceFor(2, a)))
	}

	It("trusts status.nodes only if it was right beforehand", func() {
		Expect(plan(node("a"), node("b"), counted(2))).To(Equal(fenceFor(2, node("a"))))
		Expect(plan(node("a"), node("b"), counted(1))).To(HaveField("Counted", false))
	})

	It("is raised for a node whose hold and stamp have outlasted its job", func() {
		a := node("a", Running(Pod(OnCompletion, stamped, Finished)))
		marks.Hold(a.Node)
		Expect(plan(a, node("b"), counted(2))).To(Equal(fenceFor(2, a)))
	})

	DescribeTable("is not raised", func(a, b *Machine, option PoolOption, text string) {
		Expect(plan(a, b, option)).Error().To(MatchError(ContainSubstring(text)))
	},
		Entry("for a node with a job", node("a", Running(Pod(Named("train"), OnCompletion))), node("b"), counted(2), "on-completion pod default/train"),
		Entry("for a Job that the pool protects", node("a", Running(Pod(OfJob))), node("b"), Key(apis.JobsRunToCompletionAnnotationKey, "true"), "on-completion pod"),
		Entry("for a job with the companion's stamp", node("a", Running(Pod(OnCompletion, stamped))), node("b"), counted(2), "on-completion pod"),
		Entry("for a pod with nothing but the stamp", node("a", Running(Pod(stamped))), node("b"), counted(2), "on-completion pod"),
		Entry("for a protected node", node("a", DoNotDisrupt), node("b"), counted(2), "node a is protected"),
		Entry("while another node is being replaced", node("a"), node("b", disrupting), counted(2), "node b of NodePool pool is being replaced"),
		Entry("while a NodeClaim has not launched", node("a"), node("b", Unlaunched), counted(2), "has not launched"),
		Entry("over what is left of another", node("a"), node("b"), Budget(marks.FenceBudget), "of an earlier fence"),
		Entry("over a request to the extension", node("a"), node("b"), Key(marks.RemovingAnnotationKey, string(node("b").Claim.UID)), "first run kubectl scaledown cleanup"),
	)

	DescribeTable("keeps its nodes", func(machines []*Machine, change PoolOption, text string) {
		f := fenceFor(2, node("a"))
		nodes, err := fence.ToDelete(poolOf(machines, Replicas(2), fenced, recording(f), change), f)
		Expect(err).To(MatchError(ContainSubstring(text)))
		Expect(nodes).To(BeEmpty())
	},
		Entry("once a job has landed", []*Machine{node("a", Working), node("b")}, counted(2), "on-completion pod"),
		Entry("once the pool has grown", []*Machine{node("a", Cordoned), node("b"), node("c")}, counted(2), "gained a node"),
		Entry("while one takes new pods", []*Machine{node("a"), node("b")}, counted(2), "still takes new pods"),
		Entry("without its limit", []*Machine{node("a"), node("b")}, NodeLimit(5), "something else has changed"),
		Entry("without its budget", []*Machine{node("a"), node("b")}, Budget("0"), "something else has changed"),
		Entry("at other replicas", []*Machine{node("a"), node("b")}, Replicas(1), "something else has changed"),
		Entry("without its record", []*Machine{node("a"), node("b")}, recording(nil), "taken the fence's record off"),
		Entry("behind another's fence", []*Machine{node("a"), node("b")}, recording(fenceFor(2, node("b"))), "taken the fence's record off"),
	)

	It("deletes the rest of its nodes, also after another node was lost", func() {
		f := fenceFor(4, node("a"), node("b"))
		pool := poolOf([]*Machine{node("a", Deleting), node("b", tainted), node("c", Working)}, Replicas(4), fenced, recording(f))
		Expect(fence.ToDelete(pool, f)).To(ConsistOf(HaveField("Claim.Name", "b")))
	})

	DescribeTable("ends", func(machines []*Machine, change PoolOption, replicas int, readiness fence.Readiness) {
		got, is := fence.End(poolOf(append(machines, node("c")), Replicas(3), fenced, counted(3), change), fenceFor(3, node("a"), node("b")))
		Expect(got).To(BeEquivalentTo(replicas))
		Expect(is).To(Equal(readiness))
	},
		Entry("at once if nothing was deleted", []*Machine{node("a"), node("b")}, counted(3), 3, fence.Seen),
		Entry("not before core has counted every deletion", []*Machine{node("a", Deleting), node("b", Deleting)}, counted(2), 1, fence.Unseen),
		Entry("when it has", []*Machine{node("a", Deleting), node("b", Deleting)}, counted(1), 1, fence.Seen),
		Entry("lower only by what was deleted", []*Machine{node("a", Deleting), node("b")}, counted(2), 2, fence.Seen),
		Entry("not while one drain has yet to begin", []*Machine{node("a", draining), node("b", Deleting)}, counted(3), 1, fence.Unseen),
		Entry("some time after each node drains or is gone", []*Machine{node("a", draining)}, counted(3), 1, fence.Noticed),
		Entry("with room for a node that the pool has gained", []*Machine{node("d")}, counted(2), 2, fence.Seen),
		Entry("at its target without the budget", nil, PoolOption(func(p *v1.NodePool) { Budget("1")(p); counted(1)(p) }), 1, fence.Seen),
		Entry("at the same replicas once core may launch", nil, NodeLimit(5), 3, fence.Seen),
		Entry("at the replicas that another has set", nil, Replicas(7), 7, fence.Seen),
	)

	It("does not take a count that was low all along for news", func() {
		f := fenceFor(2, node("a"))
		f.Counted = false
		_, readiness := fence.End(poolOf([]*Machine{node("a", Deleting), node("b")}, Replicas(2), fenced, counted(1)), f)
		Expect(readiness).To(Equal(fence.Unseen))
	})

	It("never ends with fewer replicas than nodes that stay, or than core has counted", func() {
		Property(func(t *rapid.T, g Gomega) {
			size := rapid.IntRange(1, 6).Draw(t, "size")
			states := []MachineOption{Busy, Deleting, draining, disrupting}
			all := lo.Times(size+rapid.IntRange(0, 2).Draw(t, "gained"), func(i int) *Machine {
				return node(fmt.Sprint("n", i), rapid.SampledFrom(states).Draw(t, "state"))
			})
			f := fenceFor(size, all[:rapid.IntRange(1, size).Draw(t, "named")]...)
			left := slices.DeleteFunc(all, func(*Machine) bool { return rapid.Bool().Draw(t, "gone") })
			count := rapid.IntRange(0, size).Draw(t, "count")
			pool := poolOf(left, Replicas(size), fenced, counted(count))

			replicas, readiness := fence.End(pool, f)
			g.Expect(replicas).To(And(BeNumerically(">=", f.Target()), BeNumerically("<=", size), BeNumerically(">=", min(size, len(pool.Active)))))
			if readiness == fence.Seen {
				g.Expect(replicas).To(BeNumerically(">=", count))
			}
		})
	})
})
