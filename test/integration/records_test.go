package integration

import (
	"context"
	"errors"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	terminatorevents "sigs.k8s.io/karpenter/pkg/controllers/node/termination/terminator/events"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/static"
	"github.com/karpenter-scaledown/scaledown/internal/core/observe"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/engine"
	"github.com/karpenter-scaledown/scaledown/internal/options"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var errForbidden error = apierrors.NewForbidden(schema.GroupResource{Resource: "noderemovals"}, "", errors.New("no such right"))

func storedRemovals() []v1alpha1.NodeRemoval {
	GinkgoHelper()
	list := &v1alpha1.NodeRemovalList{}
	Expect(kube.List(ctx, list)).To(Succeed())
	return list.Items
}

func inPhase(phase v1alpha1.Phase) OmegaMatcher { return HaveField("Status.Phase", phase) }

// removalOf matches a record by its cause and its NodeClaims.
func removalOf(cause decide.Cause, claims ...string) OmegaMatcher {
	return And(HaveField("Spec.Cause", string(cause)), WithTransform(func(r v1alpha1.NodeRemoval) []string {
		return lo.Map(r.Spec.Nodes, func(n v1alpha1.Node, _ int) string { return n.NodeClaim })
	}, ConsistOf(claims)))
}

// onRecord returns a client of the real API server that makes a write of a NodeRemoval only if a function allows it.
func onRecord(allow func(*v1alpha1.NodeRemoval) error) client.WithWatch {
	check := func(object client.Object) error {
		if record, ok := object.(*v1alpha1.NodeRemoval); ok {
			return allow(record)
		}
		return nil
	}
	return interceptor.NewClient(kube, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, object client.Object, opts ...client.CreateOption) error {
			if err := check(object); err != nil {
				return err
			}
			return c.Create(ctx, object, opts...)
		},
		Update: func(ctx context.Context, c client.WithWatch, object client.Object, opts ...client.UpdateOption) error {
			if err := check(object); err != nil {
				return err
			}
			return c.Update(ctx, object, opts...)
		},
	})
}

// terminate does what is left of a removal once the machines have been deleted.
func (r rig) terminate(machines ...*Machine) rig {
	GinkgoHelper()
	for _, m := range machines {
		remove(lo.Map(m.Pods, func(pod *corev1.Pod, _ int) client.Object { return pod })...)
		remove(m.Node)
		coreState.DeleteNode(m.Node.Name)
		r.lose(m.Claim)
	}
	return r.settle()
}

func keeping(length time.Duration) func(*options.Options) {
	return func(o *options.Options) { o.KeepRemovals = length }
}

var _ = Describe("A NodeRemoval", func() {
	It("tells which node went, why, for whom and at what price, in two writes for an empty node", func() {
		pool, m := Pool("pool", Replicas(2)), NewMachine("pool", "a", Priority(7))
		create(pool)
		join(m, NewMachine("pool", "b"))
		Expect(kube.Patch(ctx, pool, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":1}}`)), client.FieldOwner("argocd"))).To(Succeed())
		writes := 0
		r := extendedOn(onRecord(func(*v1alpha1.NodeRemoval) error { writes++; return nil })).settle().after(time.Minute)
		Expect(storedRemovals()).To(ConsistOf(And(inPhase(v1alpha1.PhaseCommitted), HaveField("Labels", HaveKey(v1alpha1.InUseLabelKey)))))
		r.terminate(m).after(time.Minute)
		Expect(storedRemovals()).To(ConsistOf(And(
			removalOf(decide.CauseScaledDown, "a"), inPhase(v1alpha1.PhaseRemoved),
			HaveField("Labels", Equal(map[string]string{v1.NodePoolLabelKey: "pool"})),
			HaveField("Spec.Why", ContainSubstring("priority 7")), HaveField("Spec.RequestedBy", "argocd"),
			HaveField("Spec.Nodes", ConsistOf(And(HaveField("Node", "a"), HaveField("Zone", ZoneA), HaveField("PricePerHour", HavePrefix("0."))))),
			HaveField("Status.FinishedAt.Time", BeTemporally("==", Now.Add(time.Minute))),
		)))
		Expect(writes).To(Equal(2))
	})

	It("follows a closed node from its wait to its replacement, across a restart", func() {
		m := NewMachine("pool", "a", Drifted, Working, Busy)
		create(Pool("pool", ConsolidateAfter("Never")))
		join(m)
		extended().settle().after(5 * time.Second)
		Expect(storedRemovals()).To(ConsistOf(inPhase(v1alpha1.PhaseWaiting)))
		finish(m.Pods[0])
		r := extended().settle()
		r.seeGo("a")
		r.terminate(m)
		Expect(storedRemovals()).To(ConsistOf(And(
			removalOf(decide.CauseDrifted, "a"), inPhase(v1alpha1.PhaseRemoved), HaveField("Spec.DriftReason", Not(BeEmpty())),
			HaveField("Status.Replacements", ConsistOf(launched()[0].Name)),
			HaveField("Status.Pods", ContainElement(And(HaveField("Name", m.Pods[0].Name), HaveField("WaitedFor", true), HaveField("Evicted", false)))),
		)))
	})

	It("names a user's delete as the cause, though drift had begun", func() {
		m := NewMachine("pool", "a", Drifted, Busy)
		create(Pool("pool", ConsolidateAfter("Never")))
		join(m)
		r := extended()
		Expect(r.chosen()).To(ConsistOf("a"))
		r.settle()
		Expect(kube.Delete(ctx, m.Claim)).To(Succeed())
		r.settle().terminate(m)
		Expect(storedRemovals()).To(ConsistOf(And(removalOf(decide.CauseDeleted, "a"), inPhase(v1alpha1.PhaseRemoved))))
	})

	It("is one for all the tries whose launch has failed", func() {
		create(Pool("pool", ConsolidateAfter("Never")))
		join(NewMachine("pool", "a", Drifted, Busy))
		r := extended()
		for range 3 {
			commands := r.disrupt()
			r.settle().lose(launched()[0])
			r.execute(commands)
			r.settle().after(time.Minute)
		}
		Expect(storedRemovals()).To(ConsistOf(And(inPhase(v1alpha1.PhaseGivenUp), HaveField("Status.FailedLaunches", BeEquivalentTo(3)))))
	})

	It("is pruned after --keep-removals, and not before", func() {
		m := NewMachine("pool", "a")
		create(Pool("pool", Replicas(0)))
		join(m)
		extended().settle().terminate(m)
		r := extended(keeping(time.Hour)).after(time.Hour - time.Second)
		Expect(storedRemovals()).To(HaveLen(1))
		r.after(time.Second)
		Expect(storedRemovals()).To(BeEmpty())
	})

	It("holds up no single node while it is refused, and is written once it is not", func() {
		m := NewMachine("pool", "a")
		create(Pool("pool", Replicas(0)))
		join(m)
		refuse := true
		r := extendedOn(onRecord(func(*v1alpha1.NodeRemoval) error { return lo.Ternary(refuse, errForbidden, nil) })).settle()
		Expect(deleted()).To(ConsistOf("a"))
		r.terminate(m)
		refuse = false
		r.after(time.Minute)
		Expect(storedRemovals()).To(ConsistOf(And(removalOf(decide.CauseScaledDown, "a"), inPhase(v1alpha1.PhaseRemoved))))
	})

	DescribeTable("keeps a group while it is refused, and that is the blocker,", Label("wayout:allowRecords"), func(options ...PoolOption) {
		pool := Pool("pool", append(options, ByRack)...)
		create(pool)
		join(member("a"), member("b"))
		refuse := true
		r := extendedOn(onRecord(func(*v1alpha1.NodeRemoval) error { return lo.Ternary(refuse, errForbidden, nil) }))
		_, _ = part[*static.Controller](r).Reconcile(ctx, fresh(pool))
		r.execute(r.disrupt())
		Expect(deleted()).To(BeEmpty())
		r.explain()
		r.expectAdvice("a", "allowRecords")
		refuse = false
		r.seeGo("a")
		Expect(deleted()).To(ConsistOf("a", "b"))
	}, Entry("in a dynamic pool"), Entry("in a static pool", Replicas(0)))

	DescribeTable("takes no room under the cap for a group while it is refused,", func(options ...PoolOption) {
		pool := Pool("pool", append(options, ByRack)...)
		create(pool)
		join(member("a"), member("b"))
		refuse := true
		r := extendedOn(onRecord(func(*v1alpha1.NodeRemoval) error { return lo.Ternary(refuse, errForbidden, nil) }), cappedAt(2))
		pass := func(seconds int) {
			for range seconds / 30 {
				r.disrupt()
				r.execute(part[queue](r).GetCommands())
				_, _ = part[*static.Controller](r).Reconcile(ctx, fresh(pool))
				clock.Step(30 * time.Second)
				r.synced().reconcile("scaledown.")
			}
		}
		pass(240)
		Expect(part[queue](r).GetCommands()).To(BeEmpty())
		r.expectAdvice("a", "allowRecords")

		other := Pool("other", Replicas(0))
		create(other)
		single := NewMachine("other", "single", Busy)
		join(single)
		Expect(part[*static.Controller](r.synced()).Reconcile(ctx, fresh(other))).Error().NotTo(HaveOccurred())
		Expect(deleted()).To(ConsistOf("single"))

		refuse = false
		r.lose(single.Claim)
		pass(150)
		Expect(deleted()).To(ConsistOf("a", "b"))
	}, Entry("in a dynamic pool"), Entry("in a static pool", Replicas(0)))

	It("is taken back if a commit that timed out has landed, so that no later start acts on it", func() {
		pool := Pool("pool", ByRack, Replicas(0))
		create(pool)
		join(member("a"), member("b"))
		r := extendedOn(onRecord(func(record *v1alpha1.NodeRemoval) error {
			if !record.Status.MustFinish {
				return nil
			}
			Expect(kube.Create(ctx, record.DeepCopy())).To(Succeed())
			return apierrors.NewTimeoutError("too slow", 0)
		}))
		Expect(part[*static.Controller](r).Reconcile(ctx, fresh(pool))).Error().To(HaveOccurred())
		scale(pool, 2)
		r.after(time.Minute).after(time.Minute)
		rollForward()
		Expect(deleted()).To(BeEmpty())
		Expect(storedRemovals()).To(ConsistOf(inPhase(v1alpha1.PhaseGivenUp)))
	})

	It("lets a static pool take no other node until such a commit has been taken back", func() {
		pool, first := Pool("pool", ByRack, Replicas(2)), Alike(2, "pool", "first", Rack("x"), Priority(1))
		create(pool)
		join(append(Alike(2, "pool", "second"), first...)...)
		r := extendedOn(onRecord(func(record *v1alpha1.NodeRemoval) error {
			return lo.Ternary[error](record.Status.MustFinish, apierrors.NewTimeoutError("too slow", 0), nil)
		}))
		Expect(part[*static.Controller](r).Reconcile(ctx, fresh(pool))).Error().To(HaveOccurred())
		annotate(first[0].Node, v1.DoNotDisruptAnnotationKey, "true")
		Expect(part[*static.Controller](r).Reconcile(ctx, fresh(pool))).Error().To(MatchError(ContainSubstring("has had no answer")))
		Expect(deleted()).To(BeEmpty())
		clock.Step(10 * time.Second)
		r.reconcile("scaledown.records")
		r.settle()
		Expect(deleted()).To(ConsistOf("second0", "second1"))
	})

	DescribeTable("that says Committed", func(edit func(*v1alpha1.NodeRemoval), goes ...string) {
		pool, m := Pool("pool", Replicas(1)), NewMachine("pool", "a")
		create(pool)
		join(m)
		record := &v1alpha1.NodeRemoval{
			ObjectMeta: metav1.ObjectMeta{Name: "found"},
			Spec: v1alpha1.NodeRemovalSpec{
				NodePool: "pool", NodePoolUID: pool.UID, NodeClassKind: m.Claim.Spec.NodeClassRef.GroupKind().String(), Cause: "ScaledDown",
				Nodes: []v1alpha1.Node{{NodeClaim: "a", UID: m.Claim.UID}},
			},
			Status: v1alpha1.NodeRemovalStatus{Phase: v1alpha1.PhaseCommitted, MustFinish: true, StartedAt: metav1.NewTime(Now)},
		}
		edit(record)
		Expect(kube.Create(ctx, record)).To(Succeed())
		extended().settle()
		Expect(deleted()).To(ConsistOf(goes))
	},
		Entry("is finished at the next start", func(*v1alpha1.NodeRemoval) {}, "a"),
		Entry("deletes nothing without mustFinish", func(r *v1alpha1.NodeRemoval) { r.Status.MustFinish = false }),
		Entry("deletes no namesake", func(r *v1alpha1.NodeRemoval) { r.Spec.Nodes[0].UID = "earlier" }),
		Entry("deletes no node of another pool", func(r *v1alpha1.NodeRemoval) { r.Spec.NodePoolUID = "other" }),
		Entry("is finished beside a record that cannot be decoded", func(r *v1alpha1.NodeRemoval) {
			corrupt := r.DeepCopy()
			corrupt.Name, corrupt.Spec.Nodes[0].Closure = "corrupt", &v1alpha1.Closure{Since: metav1.NewTime(Now)}
			Expect(kube.Create(ctx, corrupt)).To(Succeed())
			overflow := client.RawPatch(types.JSONPatchType, []byte(`[{"op":"add","path":"/spec/nodes/0/closure/wait","value":"99999999999h"}]`))
			Expect(kube.Patch(ctx, corrupt, overflow)).To(MatchError(ContainSubstring("invalid duration")), "it is stored, and the answer cannot be read")
			DeferCleanup(kube.DeleteAllOf, &v1alpha1.NodeRemoval{})
		}, "a"),
		Entry("is left to its own provider", func(r *v1alpha1.NodeRemoval) { r.Spec.NodeClassKind = "Other.example.com" }),
	)

	It("takes over a group that an earlier release had half removed, before it erases that release's list", func() {
		pool, b := Pool("pool", ByRack, Replicas(2)), member("b")
		create(pool)
		join(b)
		annotate(pool, marks.RemovingAnnotationKey, string(b.Claim.UID))
		extendedOn(onRecord(func(*v1alpha1.NodeRemoval) error { return errForbidden })).reconcile("scaledown.takeover", "scaledown.records")
		Expect(fresh(pool).Annotations).To(HaveKey(marks.RemovingAnnotationKey))
		r := extended()
		for range 2 {
			r.reconcile("scaledown.takeover", "scaledown.records")
		}
		Expect(fresh(pool).Annotations).NotTo(HaveKey(marks.RemovingAnnotationKey))
		Expect(deleted()).To(BeEmpty())
		rollForward()
		Expect(deleted()).To(ConsistOf("b"))
	})

	It("gives an evicted pod's event its node and the true cause", func() {
		m := NewMachine("pool", "a", Busy)
		create(Pool("pool", Replicas(0)))
		join(m)
		r := extended().settle()
		observe.Recorder(ctx, recorder, part[*engine.Engine](r)).Publish(terminatorevents.EvictPod(m.Pods[0], "Forceful Termination"))
		Expect(published(events.Evicted)).To(ConsistOf(ContainSubstring("Evicted pod: ScaledDown. Its node, a, is being removed")))
	})
})
