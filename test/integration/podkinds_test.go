package integration

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// prioritized gives a pod a priority, which the API server takes only from a class that it has.
func prioritized(value int32, policy corev1.PreemptionPolicy) PodOption {
	return func(pod *corev1.Pod) {
		GinkgoHelper()
		InClass(PriorityClass(value, policy))(pod)
		Expect(client.IgnoreAlreadyExists(kube.Create(ctx, PriorityClass(value, policy)))).To(Succeed())
		// TaintMode reads classes from a cache.
		probe := Pod(Named("probe"), InClass(PriorityClass(value, policy)))
		Eventually(func() error { return kube.Create(ctx, probe.DeepCopy(), client.DryRunAll) }).Should(Succeed())
	}
}

var _ = Describe("A node with only a skip-reschedule pod", func() {
	const preempting = corev1.PreemptLowerPriority
	high, agent := prioritized(1000, preempting), OwnedBy("agents.example/v1", "NodeAgent")
	BeforeEach(func() { create(Pool("pool", Policy(v1.ConsolidationPolicyWhenEmpty))) })

	DescribeTable("goes, or else stays with a Warning on the pod", func(goes bool, othersPriority int, options ...PodOption) {
		join(NewMachine("pool", "a", Consolidatable, Running(Pod(append(options, SkipReschedule)...))),
			NewMachine("pool", "other", Running(Pod(prioritized(int32(othersPriority), preempting)))))
		Expect(extended().settle().chosen()).To(HaveLen(lo.Ternary(goes, 1, 0)))
		Expect(published("SkipRescheduleIgnored")).To(lo.Ternary(goes, BeEmpty(), ConsistOf(HavePrefix("Pod/a-0: skip-reschedule is ignored"))))
	},
		Entry("stays where a ReplicaSet's successor could preempt", false, 0, OfReplicaSet, high),
		Entry("stays where a Job's could", false, 0, OfJob, high),
		Entry("stays at priority 0 where another pod's is lower", false, -10, OfReplicaSet),
		Entry("goes at priority 0 where none is", true, 0, OfReplicaSet),
		Entry("goes where the pod never preempts", true, 0, OfReplicaSet, prioritized(1000, corev1.PreemptNever)),
		Entry("goes where the pod is bare", true, 0, high),
		Entry("goes where the pod's owner bound it to the node", true, 0, agent, high),
		Entry("goes where the pod names its node", true, 0, OfReplicaSet, high, Selecting(corev1.LabelHostname, "a")),
		Entry("goes where the pod is of another API group's DaemonSet", true, 0, OwnedBy("apps.kruise.io/v1alpha1", "DaemonSet"), high),
	)

	It("stays, and says why, while an ordinary pod is pending that could use its room", func() {
		m, wanting := NewMachine("pool", "a", Consolidatable, Running(Pod(SkipReschedule, CPU("3")))), Pod(Named("wanting"), Unschedulable, CPU("2"))
		join(m)
		create(wanting, Pod(Named("huge"), Unschedulable, CPU("5")), Pod(Named("filler"), Unschedulable, SkipReschedule, OfReplicaSet),
			Pod(Named("elsewhere"), Unschedulable, Selecting(corev1.LabelTopologyZone, ZoneB)))
		r := extended().settle()
		Expect(r.chosen()).To(BeEmpty())
		Expect(conditionOf(m)).To(And(HaveField("Reason", "Nominated"), HaveField("Message", ContainSubstring("default/wanting"))))
		remove(wanting)
		Expect(r.chosen()).To(ConsistOf("a"))
	})

	DescribeTable(`goes in spite of safe-to-evict: "false" where the pod is an agent`, func(options ...PodOption) {
		join(NewMachine("pool", "a", Consolidatable, Running(Pod(append(options, Annotated(apis.AutoscalerSafeToEvictAnnotationKey, "false"))...))))
		Expect(extended(honoringAutoscaler).chosen()).To(ConsistOf("a"))
	},
		Entry("by daemonset-pod", Annotated(apis.AutoscalerDaemonSetPodAnnotationKey, "true")),
		Entry("of another API group's DaemonSet", SkipReschedule, OwnedBy("apps.kruise.io/v1alpha1", "DaemonSet")),
	)
})

var _ = DescribeTable("jobs-run-to-completion keeps from drift", func(value string, goes ...string) {
	create(Pool("pool", ConsolidateAfter("Never"), Key(apis.JobsRunToCompletionAnnotationKey, value)))
	runner := OwnedBy("ci.example/v1", "Runner")
	join(anchor(), NewMachine("pool", "job", Drifted, Running(Pod(OfJob, RestartingNever))),
		NewMachine("pool", "runner", Drifted, Running(Pod(runner, RestartingNever))), NewMachine("pool", "server", Drifted, Running(Pod(runner))))
	r := extended().settle()
	Expect(slices.Concat(r.chosen(), r.chosen(), r.chosen())).To(ConsistOf(goes))
	Expect(closed()).To(HaveLen(3 - len(goes)))
},
	Entry("only a Job's pod under true", "true", "runner", "server"),
	Entry("every pod that can end under any-owner", "any-owner", "server"),
	Entry("as many under an unusable value", "any-onwer", "server"),
)
