package inventory_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A pod that started an hour ago is stuck", func() {
	failing := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}
	waiting := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "PodInitializing"}}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	justEnded := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(Now)}}

	DescribeTable("ten minutes after", func(initial, main corev1.ContainerState, want time.Time) {
		pod := Pod()
		pod.Status.StartTime = new(metav1.NewTime(Now.Add(-time.Hour)))
		pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: initial}}, []corev1.ContainerStatus{{State: main}}
		Expect(inventory.StuckOn(pod, NewMachine("pool", "a").Node).Deadline).To(Equal(want))
	},
		Entry("its start, where an init container fails", failing, waiting, Now.Add(-50*time.Minute)),
		Entry("its init container ended, where the main one fails", justEnded, failing, Now.Add(10*time.Minute)),
		Entry("no time, where only a sidecar fails", failing, running, time.Time{}),
		Entry("no time, where nothing fails", running, waiting, time.Time{}),
	)

	ago := Now.Add(-time.Hour)
	DescribeTable("among several containers", func(policy corev1.RestartPolicy, want time.Time, containers ...corev1.ContainerStatus) {
		pod := Pod(Containers(containers...))
		pod.Spec.RestartPolicy, pod.Status.StartTime = policy, new(metav1.NewTime(ago))
		Expect(inventory.StuckOn(pod, NewMachine("pool", "a").Node).Deadline).To(Equal(want))
	},
		Entry("once only a proxy runs", corev1.RestartPolicyNever, Now.Add(10*time.Minute), Exited("a", 0, ago), Exited("b", 1, Now), Runs("istio-proxy", ago)),
		Entry("not while an unknown one runs too", corev1.RestartPolicyNever, time.Time{}, Exited("a", 0, ago), Runs("b", ago), Runs("istio-proxy", ago)),
		Entry("not while the work is to be restarted", corev1.RestartPolicyOnFailure, time.Time{}, Exited("a", 1, ago), Runs("istio-proxy", ago)),
		Entry("not where a proxy is all its work", corev1.RestartPolicyNever, time.Time{}, Runs("envoy", ago)),
		Entry("not while the work runs beside one that cannot start", corev1.RestartPolicyNever, time.Time{}, Runs("a", ago), Unpulled("b")),
		Entry("where only a proxy runs beside one that cannot start", corev1.RestartPolicyNever, ago.Add(10*time.Minute), Runs("istio-proxy", ago), Unpulled("b")),
	)

	It("where the work has a restart policy of its own, unless a rule may restart it", func() {
		pod := Pod(Containers(Exited("a", 1, ago), Runs("istio-proxy", ago)))
		pod.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
		pod.Spec.Containers = []corev1.Container{{Name: "a", RestartPolicy: new(corev1.ContainerRestartPolicyNever)}}
		node := NewMachine("pool", "a").Node
		Expect(inventory.StuckOn(pod, node).Deadline).To(Equal(ago.Add(10 * time.Minute)))
		pod.Spec.Containers[0].RestartPolicyRules = []corev1.ContainerRestartRule{{Action: corev1.ContainerRestartRuleActionRestart}}
		Expect(inventory.StuckOn(pod, node).Deadline).To(BeZero())
	})
})

var _ = Describe("A job's signal", func() {
	expiring := func(m *Machine) { m.Claim.Spec.ExpireAfter = v1.MustParseNillableDuration("2h") }
	forced := OnClaim(v1.NodeClaimTerminationTimestampAnnotationKey, Now.Format(time.RFC3339))
	DescribeTable("with a grace period of its own of 4 minutes, comes", func(want time.Time, options ...MachineOption) {
		job := Pod(OnCompletion, StopsWithin(4*time.Minute))
		n := ClusterOf(Pool("pool", Key(apis.MaxCompletionWaitAnnotationKey, "3h")), NewMachine("pool", "a", append(options, Running(job))...)).Inventory().Nodes[0]
		Expect(n.SignalAt(n.Pods[0])).To(BeTemporally("==", want))
	},
		Entry("never on a node that stays", time.Time{}, Grace(time.Hour)),
		Entry("never in a drain without an end", time.Time{}, Deleting),
		Entry("that long before the end of a drain", Now.Add(time.Minute-time.Second), Deleting, Grace(5*time.Minute)),
		Entry("at the start of a drain that is shorter", Now.Add(-time.Second), Deleting, Grace(time.Minute)),
		Entry("at once where repair or the provider has ended the drain", Now.Add(-time.Second), Deleting, Grace(time.Hour), forced),
		Entry("at the deadline of a closed node", Now.Add(3*time.Hour), ClosedFor(0, 3*time.Hour), expiring),
		Entry("earlier where that expires first", Now.Add(61*time.Minute), ClosedFor(0, 3*time.Hour), expiring, Grace(5*time.Minute)),
	)

	It("comes no sooner than a whole wait after a landing that was too late to be told the deadline", func() {
		Property(func(t *rapid.T, g Gomega) {
			seconds := func(label string, from int) time.Duration {
				return time.Duration(rapid.IntRange(from, 100).Draw(t, label)) * time.Second
			}
			wait, closedFor, landedAgo := seconds("wait", 1), seconds("closed", 0), seconds("landed", 0)
			m := NewMachine("pool", "a", ClosedFor(closedFor, wait), Running(Pod(OnCompletion, LandedAt(Now.Add(-landedAgo)))))
			n := ClusterOf(Pool("pool", Key(apis.MaxCompletionWaitAnnotationKey, wait.String())), m).Inventory().Nodes[0]
			signal := n.SignalAt(n.Pods[0])
			g.Expect(n.Waiting()).To(Equal(Now.Before(signal)))
			g.Expect(signal.Sub(Now.Add(-landedAgo))).To(BeNumerically(">=", min(wait, 5*time.Second)))
			if !Now.Add(-landedAgo).Before(n.Deadline) {
				g.Expect(signal.Sub(Now.Add(-landedAgo))).To(BeNumerically(">=", wait))
			}
		})
	})
})

var _ = DescribeTable("An event of a NodeClaim says", func(reason, kind string, want inventory.Interruption, conditions ...string) {
	claim := NewMachine("pool", "a").Claim
	for _, condition := range conditions {
		claim.StatusConditions().SetTrue(condition)
	}
	event := Notice(claim, reason)
	event.Type = kind
	Expect(inventory.InterruptionsIn([]*corev1.Event{event}).For(claim)).To(Equal(want))
},
	Entry("that spot capacity is taken back", "SpotInterrupted", corev1.EventTypeWarning, inventory.InterruptionImminent),
	Entry("that a reservation is", "CapacityReservationInstanceInterrupted", corev1.EventTypeWarning, inventory.InterruptionImminent),
	Entry("that the cloud has terminated the instance", "InstanceTerminating", corev1.EventTypeWarning, inventory.InterruptionImminent),
	Entry("nothing, where core does that", "InstanceTerminating", corev1.EventTypeNormal, inventory.NotInterrupted),
	Entry("nothing, where the cloud reports core's doing", "InstanceTerminating", corev1.EventTypeWarning, inventory.NotInterrupted, v1.ConditionTypeDrained),
	Entry("that it was spot, also after the drain", "SpotInterrupted", corev1.EventTypeWarning, inventory.InterruptionImminent, v1.ConditionTypeDrained),
	Entry("only that the provider has deleted it", "TerminatingOnInterruption", corev1.EventTypeWarning, inventory.InterruptionAnnounced),
)
