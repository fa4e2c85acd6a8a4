package integration

import (
	"context"
	"errors"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func member(name string, options ...MachineOption) *Machine {
	return NewMachine("pool", name, append(traits{Rack("x"), Consolidatable}, options...)...)
}

// execute lets core's queue work on each command once.
func (r rig) execute(commands []*coredisruption.Command) {
	GinkgoHelper()
	for _, command := range commands {
		Expect(part[queue](r).Reconcile(ctx, command.Candidates[0].NodeClaim)).Error().NotTo(HaveOccurred())
	}
}

// rollForward is what a controller that has only just started does about the removals on record.
func rollForward() {
	GinkgoHelper()
	extended().reconcile("scaledown.deletes", "scaledown.records")
}

func refusing(name string) client.Client {
	return onDelete(func(object client.Object, proceed func() error) error {
		if object.GetName() == name {
			return errors.New("refused")
		}
		return proceed()
	})
}

func freeSlots(pool string, limit int64) int64 {
	return coreState.NodePoolState.ReserveNodeCount(pool, limit, limit)
}

var _ = Describe("A group", func() {
	DescribeTable("stays whole where one member",
		func(policy v1.ConsolidationPolicy, options ...MachineOption) {
			create(Pool("pool", ByRack, Policy(policy)))
			join(member("a", Drifted), member("b", Busy), member("c", options...), anchor(Busy), NewMachine("pool", "single", Consolidatable))
			r := extended()
			Expect(r.chosen()).To(ConsistOf("single"))
			Expect(r.chosen()).To(BeEmpty())
		},
		Entry("is protected", v1.ConsolidationPolicyWhenEmptyOrUnderutilized, DoNotDisrupt),
		Entry("has a job", v1.ConsolidationPolicyWhenEmptyOrUnderutilized, Working, Grace(time.Hour)),
		Entry("is unregistered", v1.ConsolidationPolicyWhenEmptyOrUnderutilized, Unregistered),
		Entry("has a pod that fits nowhere", v1.ConsolidationPolicyWhenEmptyOrUnderutilized, CPUs(8), using("7")),
	)

	It("stays whole under WhenEmpty where one member is busy", func() {
		create(Pool("pool", ByRack, Policy(v1.ConsolidationPolicyWhenEmpty)))
		join(member("a"), member("b", Busy), anchor())
		Expect(extended().chosen()).To(BeEmpty())
	})

	DescribeTable("stays whole where a member gains a pod during validation",
		func(gain PodOption, want []string, a, b traits) {
			create(Pool("pool", ByRack))
			second := member("b", b...)
			join(member("a", a...), second, anchor(Busy), NewMachine("pool", "single", lo.Ternary(want == nil, Busy, Consolidatable)))
			clock.duringValidation = func() { bind(second, Pod(gain)) }
			Expect(extended().chosen()).To(ConsistOf(want))
			Expect(clock.duringValidation).To(BeNil())
		},
		Entry("of emptiness, which still takes the other nodes", CPU("1"), []string{"single"}, traits{}, traits{}),
		Entry("of consolidation", OnCompletion, nil, traits{Busy}, traits{Busy}),
		Entry("of consolidation with an empty member", OnCompletion, nil, traits{Busy}, traits{}),
	)

	It("is consolidated whole, without counting on its own empty member's room", func() {
		create(Pool("pool", ByRack, Require(corev1.LabelInstanceTypeStable, "c-2x-amd64-linux")))
		join(member("a", using("1")), member("b"))
		commands := extended().disrupt()
		Expect(commands).To(ConsistOf(And(HaveField("Candidates", HaveLen(2)), HaveField("Replacements", HaveLen(1)))))
		Expect(published(apis.EventScaleDownSelected)).To(ContainElement(
			"NodeClaim/b: Chosen for consolidation. Its rank: empty; one of the 2 nodes of group example.com/rack=x"))
	})

	DescribeTable("is replaced whole where one member has drifted, and only once its replacements are ready",
		func(replacements int, options ...PoolOption) {
			pool := Pool("pool", append(options, ByRack, ConsolidateAfter("Never"))...)
			create(pool)
			join(member("a", Drifted, using("3")), member("b", using("3")), member("c"))
			r := extended()
			commands := r.disrupt()
			Expect(commands).To(ConsistOf(And(HaveField("Candidates", HaveLen(3)), HaveField("Replacements", HaveLen(replacements)))))
			r.execute(commands)
			rollForward()
			Expect(deleted()).To(BeEmpty())

			initializeLaunched()
			r.execute(commands)
			Expect(deleted()).To(ConsistOf("a", "b", "c"))
		},
		Entry("in a dynamic pool", 2),
		Entry("in a static pool", 3, Replicas(3)),
	)

	It("leaks no limits.nodes slot when it cannot have all its replacements, and lets a single node use them", func() {
		create(Pool("pool", ByRack, Replicas(4), NodeLimit(6)))
		join(member("a", Drifted), member("b"), member("c"), NewMachine("pool", "single", Drifted))
		Expect(extended().chosen()).To(ConsistOf("single"))
		Expect(freeSlots("pool", 6)).To(BeEquivalentTo(1))
	})

	It("terminates first, if that is allowed, where there is room for only some of its replacements", func() {
		switchOn("TerminateFirstDrift")
		create(Pool("pool", ByRack, Replicas(2), NodeLimit(3)))
		join(member("a", Drifted), member("b"))
		Expect(extended().disrupt()).To(ConsistOf(And(HaveField("Candidates", HaveLen(2)), HaveField("Replacements", BeEmpty()))))
		Expect(freeSlots("pool", 3)).To(BeEquivalentTo(1))
	})

	Context("that has begun to go", func() {
		It("is finished after a failed delete by static scale-down, though replicas have risen, and then forgotten", func() {
			pool := Pool("pool", ByRack, Replicas(0))
			create(pool)
			machines := []*Machine{member("a"), member("b")}
			join(machines...)
			Expect(scaleDown(pool, kube, refusing("b"))).To(MatchError(ContainSubstring("refused")))
			scale(pool, 2)
			rollForward()
			Expect(deleted()).To(ConsistOf("a", "b"))
			for _, m := range machines {
				patch(m.Claim, `{"metadata":{"finalizers":null}}`)
			}
			extended().settle().after(time.Minute)
			Expect(storedRemovals()).To(ConsistOf(And(inPhase(v1alpha1.PhaseRemoved), HaveField("Status.MustFinish", false))))
		})

		It("is finished after a failed delete by core's queue", func() {
			pool := Pool("pool", ByRack)
			create(pool)
			join(member("a"), member("b"))
			r := extendedOn(refusing("b"))
			r.execute(r.disrupt())
			Expect(deleted()).To(ConsistOf("a"))
			rollForward()
			Expect(deleted()).To(ConsistOf("a", "b"))
		})

		It("is finished where core could not taint a member and went on without it", func() {
			pool := Pool("pool", ByRack)
			create(pool)
			join(member("a"), member("b"))
			r := extendedOn(onPatch(func(object client.Object) bool { return object.GetName() == "b" }))
			r.execute(r.disrupt())
			rollForward()
			Expect(deleted()).To(ConsistOf("a", "b"))
		})
	})

	It("keeps a static pool above its replicas rather than give up more than asked, and says what would end that", func() {
		pool := Pool("pool", ByRack, Replicas(2))
		create(pool)
		join(member("a"), member("b"), member("c"), NewMachine("pool", "single", Busy))
		for range 2 {
			Expect(scaleDown(pool, kube, kube)).To(Succeed())
		}
		Expect(deleted()).To(ConsistOf("single"))
		Expect(published(apis.EventScaleDownInProgress)).To(ConsistOf("NodePool/pool: NodePool pool has 3 nodes for 2 replicas, because no more whole " +
			"groups fit the difference and the cap. Drift and repair are paused for this pool meanwhile; to end that now, set replicas to 3 or more, or to 0"))
	})
})

// onPatch returns a client of the real API server that refuses some patches.
func onPatch(refuse func(client.Object) bool) client.Client {
	return interceptor.NewClient(kube, interceptor.Funcs{
		Patch: func(ctx context.Context, c client.WithWatch, object client.Object, p client.Patch, opts ...client.PatchOption) error {
			if refuse(object) {
				return errors.New("refused")
			}
			return c.Patch(ctx, object, p, opts...)
		},
	})
}

var _ = Describe("The cap", func() {
	It("is shared by static pools even where the cache shows none of their deletes", func() {
		pools := []*v1.NodePool{Pool("a", Replicas(0)), Pool("b", Replicas(0))}
		create(pools[0], pools[1])
		join(slices.Concat(Alike(2, "a", "a"), Alike(2, "b", "b"))...)
		source := sourceOn(frozenCache())
		source.Cap = 3
		c := staticOn(source, kube)
		for _, pool := range slices.Concat(pools, pools) {
			Expect(c.Reconcile(ctx, pool.DeepCopy())).Error().NotTo(HaveOccurred())
		}
		Expect(deleted()).To(HaveLen(3))
	})

	DescribeTable("holds back, by what others began during validation,",
		func(want int, options ...MachineOption) {
			other := NewMachine("other", "other", DoNotDisrupt)
			create(Pool("pool"), Pool("other"))
			join(append(Alike(4, "pool", "n", append(options, Consolidatable)...), anchor(Busy), other)...)
			clock.duringValidation = func() { Expect(kube.Delete(ctx, other.Claim)).To(Succeed()) }
			r := extended(cappedAt(3))
			Expect(r.chosen()).To(HaveLen(want))
		},
		Entry("part of emptiness", 2),
		Entry("all of a multi-node command, in favour of a single node", 1, Busy),
	)

	It("is not used up by a deleted pool's nodes that wait for their Jobs", func() {
		batch, waiting := Pool("batch", Key(apis.JobsRunToCompletionAnnotationKey, "true")), NewMachine("batch", "waiting", Running(Pod(OfJob)))
		create(batch, Pool("pool"))
		join(waiting)
		r := extended(cappedAt(1))
		r.settle()
		Expect(r.chosen()).To(BeEmpty())
		join(NewMachine("pool", "idle", Consolidatable))
		r.synced()
		remove(batch)
		Expect(kube.Delete(ctx, waiting.Claim)).To(Succeed())
		Expect(r.chosen()).To(ConsistOf("idle"))
	})

	It("holds back static drift, and leaks no limits.nodes slot", func() {
		create(Pool("pool", Replicas(4), NodeLimit(8)))
		join(Alike(4, "pool", "n", Drifted)...)
		Expect(extended(cappedAt(1)).chosen()).To(HaveLen(1))
		Expect(freeSlots("pool", 8)).To(BeEquivalentTo(3))
	})
})

var _ = DescribeTable("A pool's key lets go",
	func(want int, key, value string, options ...MachineOption) {
		create(Pool("pool", Key(key, value)))
		join(append(Alike(3, "pool", "n", append(options, Consolidatable)...), anchor(Busy))...)
		r := extended()
		Expect(slices.Concat(r.chosen(), r.chosen(), r.chosen())).To(HaveLen(want))
	},
	Entry("empty nodes down to min-nodes", 2, apis.MinNodesAnnotationKey, "2"),
	Entry("underused nodes down to min-nodes", 2, apis.MinNodesAnnotationKey, "2", Busy),
	Entry("underused nodes down to min-resources", 1, apis.MinResourcesAnnotationKey, "cpu=9", Busy),
	Entry("no empty node under an unusable floor", 0, apis.MinNodesAnnotationKey, "two"),
	Entry("no node at all under an unusable key for groups", 0, apis.AtomicGroupLabelAnnotationKey, "rack=x", Drifted),
)
