package integration

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// frozenAtOddHours adds a scheduled budget of 0 that begins an hour after Now, and every two hours from then.
func frozenAtOddHours(pool *v1.NodePool) {
	pool.Spec.Disruption.Budgets = append(pool.Spec.Disruption.Budgets, v1.Budget{
		Nodes: "0", Schedule: new("0 1-23/2 * * *"), Duration: &metav1.Duration{Duration: time.Hour},
	})
}

func toldDeadline(pod string, fromNow time.Duration) OmegaMatcher {
	return ContainElement(And(HavePrefix("Pod/"+pod+":"), ContainSubstring("until "+Now.Add(fromNow).Format(time.RFC3339))))
}

// started names the nodes whose removal begins when a controller that has just started looks at the cluster.
func started() []string {
	GinkgoHelper()
	r := extended().settle()
	return append(r.chosen(), deleted()...)
}

var _ = Describe("A closed node's deadline", func() {
	const key = apis.MaxCompletionWaitAnnotationKey

	for name, kind := range map[string]PoolOption{"drift": ConsolidateAfter("Never"), "a static scale-down": Replicas(0)} {
		DescribeTable("under "+name+", and across restarts, counts", func(before, after string, deadline time.Duration) {
			pool := Pool("pool", kind, Key(key, before))
			create(pool)
			join(NewMachine("pool", "a", Working, Drifted))
			extended().settle()
			clock.Step(50 * time.Minute)
			annotate(pool, key, after)
			Expect(extended().chosen()).To(BeEmpty())
			Expect(started()).To(BeEmpty())
			Expect(published(apis.EventAwaitingCompletion)).To(toldDeadline("a-0", deadline))
			clock.SetTime(Now.Add(deadline - time.Second))
			Expect(started()).To(BeEmpty())
			clock.Step(time.Second)
			Expect(started()).To(ConsistOf("a"))
		},
			Entry("from the moment that a wait is set", "Never", "40m", 90*time.Minute),
			Entry("from the moment that a wait is shortened", "3h", "40m", 90*time.Minute),
			Entry("from the closing where a wait is lengthened", "1h", "2h", 2*time.Hour),
		)
	}

	It("stands where the release before closed the node", func() {
		create(Pool("pool", Replicas(0), Key(key, "1h")), DaemonSet("agent"))
		join(NewMachine("pool", "a", Working, Tainted(inventory.Closed, 50*time.Minute)))
		Expect(started()).To(BeEmpty())
		clock.Step(10 * time.Minute)
		Expect(started()).To(ConsistOf("a"))
	})

	It("is told, once, to a job that arrives after the closing", func() {
		create(Pool("pool", Replicas(0), Key(key, "1h")))
		m := NewMachine("pool", "a", Working)
		join(m)
		r := extended().settle()
		recorder.Reset()
		bind(m, Pod(Named("late"), OnCompletion, ToleratingEverything))
		r.after(time.Minute).after(time.Minute)
		Expect(published(apis.EventAwaitingCompletion)).To(And(HaveLen(1), toldDeadline("late", time.Hour)))
	})

	It("leaves a job that lands after it a whole wait, also when that is then shortened", func() {
		pool, m := Pool("pool", ConsolidateAfter("Never"), Key(key, "1h")), NewMachine("pool", "a", Working, Drifted)
		create(pool)
		join(m)
		r := extended().settle().after(2 * time.Hour)
		bind(m, Pod(Named("late"), OnCompletion, LandedAt(clock.Now())))
		Expect(r.after(50 * time.Minute).chosen()).To(BeEmpty())
		Expect(published(apis.EventAwaitingCompletion)).To(toldDeadline("late", 3*time.Hour+time.Second))
		annotate(pool, key, "5m")
		Expect(r.synced().chosen()).To(BeEmpty())
		Expect(started()).To(BeEmpty())
		clock.Step(5 * time.Minute)
		Expect(started()).To(ConsistOf("a"))
	})

	DescribeTable("follows from the terminationGracePeriod", func(kind PoolOption, cause MachineOption, want OmegaMatcher) {
		create(Pool("pool", kind))
		join(NewMachine("pool", "a", Working, Grace(time.Minute), cause, func(m *Machine) {
			if inventory.Condition(m.Claim, v1.ConditionTypeDrifted) == nil {
				m.Claim.StatusConditions().SetTrueWithReason(v1.ConditionTypeDrifted, apis.DriftReasonReplaceRequested, "")
			}
		}))
		Expect(started()).To(BeEmpty())
		Expect(closed()).To(ConsistOf("a"))
		clock.Step(time.Hour)
		Expect(started()).To(want)
	},
		Entry("under real drift", ConsolidateAfter("Never"), Drifted, ConsistOf("a")),
		Entry("not on request", ConsolidateAfter("Never"), ToReplace, BeEmpty()),
		Entry("in a scale-down, whatever was requested", Replicas(0), ToReplace, ConsistOf("a")),
	)

	DescribeTable("is not shortened by a wipe of the Node's annotation", func(then func(rig) rig, deadline time.Duration) {
		pool, m := Pool("pool", Replicas(0), Key(key, "Never")), NewMachine("pool", "a", Working)
		create(pool)
		join(m)
		r := extended().settle().after(50 * time.Minute)
		annotate(pool, key, "40m")
		r.settle()
		unannotate(m.Node, marks.ClosedAnnotationKey)
		clock.Step(10 * time.Minute)
		r = then(r).settle()
		Expect(fresh(m.Node).Annotations).To(HaveKey(marks.ClosedAnnotationKey))
		clock.SetTime(Now.Add(deadline - time.Second))
		r.settle()
		Expect(deleted()).To(BeEmpty())
		r.after(time.Second)
		Expect(deleted()).To(ConsistOf("a"))
	},
		Entry("while the controller runs", func(r rig) rig { return r }, 90*time.Minute),
		Entry("before a restart", func(rig) rig { return extended() }, 90*time.Minute),
		Entry("together with its NodeRemoval, after which it is told anew", func(rig) rig {
			Expect(kube.DeleteAllOf(ctx, &v1alpha1.NodeRemoval{})).To(Succeed())
			return extended()
		}, 100*time.Minute),
	)

	It("outlasts a scheduled budget of 0, which closes no more nodes and drains none", func() {
		create(Pool("pool", ConsolidateAfter("Never"), Key(key, "100m"), frozenAtOddHours))
		done := NewMachine("pool", "done", Working, Drifted)
		join(NewMachine("pool", "a", Working, Drifted), done)
		r := extended().settle()
		clock.Step(time.Hour)
		finish(done.Pods[0])
		join(NewMachine("pool", "late", Working, Drifted))
		Expect(r.settle().after(59 * time.Minute).chosen()).To(BeEmpty())
		Expect(closed()).To(ConsistOf("a", "done"))
		r.after(time.Minute)
		Expect(closed()).To(ConsistOf("a", "done", "late"))
		Expect(append(r.chosen(), r.chosen()...)).To(ConsistOf("a", "done"))
	})
})

var _ = Describe("A job that cannot end", func() {
	deadFor := func(ago time.Duration) MachineOption {
		return func(m *Machine) {
			NotReady(m)
			m.Node.Status.Conditions[0].LastTransitionTime = metav1.NewTime(Now.Add(-ago))
		}
	}
	waiting := func(reason string) MachineOption {
		return Running(Pod(OnCompletion, func(pod *corev1.Pod) {
			pod.Status.Phase = corev1.PodPending
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}}}
		}))
	}

	DescribeTable("is told, and holds up no removal after ten minutes", func(kind PoolOption, options ...MachineOption) {
		create(Pool("pool", kind, Budget("5")))
		join(NewMachine("pool", "a", append(options, Drifted)...), NewMachine("pool", "pulling", Drifted, waiting("ContainerCreating")))
		clock.Step(9*time.Minute - time.Second)
		Expect(started()).To(BeEmpty())
		Expect(published(apis.EventAwaitingCompletion)).To(toldDeadline("a-0", 9*time.Minute))
		clock.Step(time.Second)
		r := extended().settle()
		Expect(slices.Concat(r.chosen(), r.chosen(), deleted())).To(ConsistOf("a"))
	},
		Entry("on a dead node that a static scale-down chose", Replicas(0), Working, deadFor(time.Minute)),
		Entry("on a dead node that has drifted", ConsolidateAfter("Never"), Working, deadFor(time.Minute)),
		Entry("for want of its image, in a static scale-down", Replicas(0), waiting("ImagePullBackOff")),
		Entry("for want of its Secret, under drift", ConsolidateAfter("Never"), waiting("CreateContainerConfigError")),
	)
})

var _ = Describe("A job's container that outlives its work", func() {
	It("keeps the node until the pod is deleted", Label("wayout:endLeftovers"), func() {
		anHourAgo := Now.Add(-time.Hour)
		m := NewMachine("pool", "a", Drifted, Running(Pod(OnCompletion, RestartingNever, Sidecar("uploader"),
			Containers(Exited("main", 0, anHourAgo), Runs("uploader", anHourAgo)))))
		create(Pool("pool"))
		join(m)
		r := extended().settle()
		Expect(r.chosen()).To(BeEmpty())
		r.expectAdvice("a", "endLeftovers")
		remove(m.Pods[0])
		r.seeGo("a")
	})
})
