package integration

import (
	"flag"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/options"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func companionFlags(args ...string) options.Companion {
	GinkgoHelper()
	var flags options.Companion
	set := flag.NewFlagSet("", flag.ContinueOnError)
	Expect(flags.AddFlags(set)).To(Succeed())
	Expect(set.Parse(args)).To(Succeed())
	return flags
}

func doNotDisruptOn(object client.Object) string {
	return fresh(object).GetAnnotations()[v1.DoNotDisruptAnnotationKey]
}

// karpenterPod is a pod of Karpenter's chart.
func karpenterPod(name, image string) *corev1.Pod {
	pod := Pod(Named(name))
	pod.Labels["app.kubernetes.io/name"] = "karpenter"
	pod.Spec.Containers[0].Name, pod.Spec.Containers[0].Image = "controller", image
	return pod
}

func ofOtherProvider(pool *v1.NodePool, machines ...*Machine) {
	refs := []*v1.NodeClassReference{pool.Spec.Template.Spec.NodeClassRef}
	for _, m := range machines {
		refs = append(refs, m.Claim.Spec.NodeClassRef)
	}
	for _, ref := range refs {
		ref.Group, ref.Kind = otherKind.Group, otherKind.Kind
	}
}

var _ = Describe("The companion, as it comes,", func() {
	grace, aDuration := Grace(time.Hour), MatchRegexp(`^\d+h$`)

	It("leaves the do-not-disrupt that a user writes on a stamped job, also at the deadline", func() {
		companionsPool(Key(apis.MaxCompletionWaitAnnotationKey, "1h"))
		mine, control := Pod(Named("mine"), OnCompletion), Pod(Named("control"), OnCompletion)
		a := NewMachine("pool", "a", Drifted, ClosedFor(time.Minute, time.Hour), Running(mine, control))
		join(a)
		startCompanion(config, bothPowers)
		Eventually(heldByCompanion).Should(ConsistOf("mine", "control"))
		Eventually(doNotDisruptOn).WithArguments(mine).Should(aDuration)
		Expect(podutils.IsDoNotDisruptActive(fresh(mine), clock, nil)).To(BeTrue())

		annotate(mine, v1.DoNotDisruptAnnotationKey, "true")
		clock.Step(2 * time.Hour)
		annotate(a.Node, "example.com/look", "again")
		Eventually(heldByCompanion).Should(BeEmpty())
		Expect([]string{doNotDisruptOn(mine), doNotDisruptOn(control)}).To(Equal([]string{"true", ""}))
	})

	It("takes over the stamps of a release and of the policy, and writes true while an older Karpenter may run", func() {
		companionsPool()
		stamp := func(record string) PodOption {
			return func(pod *corev1.Pod) {
				pod.Annotations[v1.DoNotDisruptAnnotationKey], pod.Annotations[marks.CompanionHoldAnnotationKey] = "true", record
			}
		}
		job, unbound := Pod(Named("job"), OnCompletion, stamp(`{"replaced":"30m"}`)), Pod(Named("unbound"), OfJob, stamp("{}"))
		join(NewMachine("pool", "a", Running(job)))
		create(karpenterPod("new", "example.com/karpenter/controller:1.15.2"))
		startCompanion(config, bothPowers)
		create(unbound)
		stamps := func() []string { return []string{doNotDisruptOn(job), doNotDisruptOn(unbound)} }
		Eventually(stamps).Should(HaveEach(aDuration))

		old := karpenterPod("old", "example.com/karpenter/controller:1.11.2")
		create(old)
		Eventually(stamps).Should(HaveEach("true"))
		remove(old)
		Eventually(stamps).Should(HaveEach(aDuration))

		unannotate(job, apis.SafeToEvictAnnotationKey)
		Eventually(doNotDisruptOn).WithArguments(job).Should(Equal("30m"))
	})

	It("lifts the policy's stamp from a pod that lands outside the pools with the key", func() {
		companionsPool(Key(apis.JobsRunToCompletionAnnotationKey, "true"))
		create(Pool("web"))
		unmanaged := NewMachine("", "unmanaged")
		delete(unmanaged.Node.Labels, v1.NodePoolLabelKey)
		create(unmanaged.Node)
		a, b := NewMachine("pool", "a"), NewMachine("web", "b")
		join(a, b)
		startCompanion(config, bothPowers)
		for name, m := range map[string]*Machine{"in-pool": a, "in-web": b, "outside": unmanaged} {
			bind(m, Pod(Named(name), OfJob, Stamped))
		}
		Eventually(heldByCompanion).Should(ConsistOf("in-pool"))
	})

	It("honors cluster-autoscaler's annotations under that flag alone, and the plugin knows it", func() {
		const flag = "--honor-cluster-autoscaler-annotations"
		companionsPool()
		unsafe := Annotated(apis.AutoscalerSafeToEvictAnnotationKey, "false")
		a := NewMachine("pool", "a", Running(Pod(Named("kept"), unsafe), Pod(Named("job"), OnCompletion),
			Pod(Named("agent"), unsafe, Annotated(apis.AutoscalerDaemonSetPodAnnotationKey, "true"))))
		b := NewMachine("pool", "b")
		join(a, b)
		annotate(b.Node, apis.AutoscalerScaleDownDisabledAnnotationKey, "true")
		_, stop := startCompanion(config, companionFlags(flag))
		Eventually(heldByCompanion).Should(ConsistOf("kept", "b"))
		Expect(doNotDisruptOn(b.Node)).To(Equal("true"))
		Eventually(conditionOf).WithArguments(a).Should(HaveField("Reason", "DoNotDisruptPod"))
		Eventually(conditionOf).WithArguments(b).Should(HaveField("Reason", "ScaleDownDisabledAnnotation"))
		Eventually(leaseFor).WithArguments(kwokKind).Should(HaveField("Settings.HonorClusterAutoscalerAnnotations", true))
		sh := newShell()
		Expect(sh.out("status")).To(ContainSubstring(flag))
		Expect(sh.out("why --all")).To(And(ContainSubstring("It has "+flag), Not(ContainSubstring("HeldByCompanion")),
			Not(ContainSubstring("ignored without")), ContainSubstring("daemonset-pod has no effect on rescheduling: that needs the extension")))
		Expect(sh.out("cleanup --dry-run")).To(And(
			MatchRegexp(`default/kept .*`+apis.AutoscalerSafeToEvictAnnotationKey), ContainSubstring("scale-down-disabled on b")))

		stop()
		startCompanion(config, companionFlags())
		Eventually(heldByCompanion).Should(BeEmpty())
	})

	It("warns of ignored keys on the objects of a provider that is still stock, and on no others", func() {
		companionsPool(Key(apis.AtomicScaleDownAnnotationKey, "true"))
		other := Pool("other", Key(apis.AtomicScaleDownAnnotationKey, "true"))
		a := NewMachine("pool", "a", Priority(1), Running(Pod(SkipReschedule)))
		b := NewMachine("other", "b", Priority(1), Running(Pod(SkipReschedule)))
		ofOtherProvider(other, b)
		late := Pod(Named("late"), SkipReschedule)
		create(other, late, Pod(Named("unbound"), SkipReschedule))
		join(a, b)
		storeLease(extensionOf(kwokKind), time.Now())
		renewLease(config, extensionOf(kwokKind))
		startCompanion(config, bothPowers)
		early := []any{HavePrefix("Warning other:"), HavePrefix("Warning b:"), HavePrefix("Warning b-0:")}
		Eventually(storedEvents).WithArguments(apis.EventKeyIgnored).Should(ConsistOf(early...))
		binding := &corev1.Binding{Target: corev1.ObjectReference{Name: "b"}}
		binding.Name = late.Name
		Expect(kube.SubResource("binding").Create(ctx, late, binding)).To(Succeed())
		Eventually(storedEvents).WithArguments(apis.EventKeyIgnored).Should(ConsistOf(append(early, HavePrefix("Warning late:"))...))
	})

	DescribeTable("lifts what a power wrote once that is off, and never what the other needs", func(stays string, kept ...string) {
		companionsPool()
		create(Pool("web", Key(apis.MinNodesAnnotationKey, "1")))
		a, b := NewMachine("pool", "a", grace, Working), NewMachine("web", "b")
		join(a, b)
		_, stop := startCompanion(config, bothPowers)
		Eventually(heldByCompanion).Should(ConsistOf("a", "a-0", "b"))
		stop()
		startCompanion(config, companionFlags(stays))
		Eventually(func() []string {
			held := heldByCompanion()
			Expect(held).To(ContainElements(kept))
			return held
		}).WithPolling(10 * time.Millisecond).Should(ConsistOf(kept))
	}, Entry(nil, "--floors", "b"), Entry(nil, "--on-completion", "a", "a-0"))

	It("lifts the stamps of the jobs whose machine is about to be taken, whether the notice or the delete comes first", func() {
		companionsPool()
		early, late := NewMachine("pool", "early", grace, Working), NewMachine("pool", "late", Working)
		scheduled := NewMachine("pool", "scheduled", Working)
		join(early, late, scheduled)
		startCompanion(config, bothPowers)
		create(Notice(early.Claim, "SpotInterrupted"), Notice(scheduled.Claim, "TerminatingOnInterruption"))
		Eventually(heldByCompanion).Should(ConsistOf("early", "early-0", "late-0", "scheduled-0"))
		for _, m := range []*Machine{scheduled, late, early} {
			Expect(kube.Delete(ctx, m.Claim)).To(Succeed())
		}
		Eventually(heldByCompanion).Should(ConsistOf("late-0", "scheduled-0"))
		// The wait lets the writes that follow a delete end, since each of those would bring another look.
		Consistently(heldByCompanion, 3*time.Second).Should(ConsistOf("late-0", "scheduled-0"))
		create(Notice(late.Claim, "SpotInterrupted"))
		Eventually(heldByCompanion, 5*time.Second).Should(ConsistOf("scheduled-0"))
	})

	It("counts a node that a pod pins towards the floor", func() {
		companionsPool(Key(apis.MinNodesAnnotationKey, "3"))
		join(Alike(3, "pool", "old", Busy, Held)...)
		join(NewMachine("pool", "pinned", Running(Pod(Protected))))
		startCompanion(config, bothPowers)
		Eventually(heldByCompanion).Should(And(HaveLen(3), ContainElement("pinned")))
	})

	It("is not needed for why to say which ways out take the extension", func() {
		companionsPool(Policy(v1.ConsolidationPolicyWhenEmpty))
		join(NewMachine("pool", "a", Running(Pod(Annotated(apis.AutoscalerSafeToEvictAnnotationKey, "false")))))
		Expect(newShell().out("why a")).To(And(
			MatchRegexp(`Way out: .*skip-reschedule.*needs the extension`),
			ContainSubstring("is ignored without the companion or the extension, and their --honor-cluster-autoscaler-annotations")))
	})
})
