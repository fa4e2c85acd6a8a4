package integration

import (
	"context"
	"fmt"
	"time"

	"github.com/awslabs/operatorpkg/controller"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/node/termination/terminator"
	terminatorevents "sigs.k8s.io/karpenter/pkg/controllers/node/termination/terminator/events"
	"sigs.k8s.io/karpenter/pkg/controllers/nodeclaim/podevents"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/controllers/state/informer"
	"sigs.k8s.io/karpenter/pkg/events"
	coretest "sigs.k8s.io/karpenter/pkg/test"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/core/view"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

type traits = []MachineOption

// launches runs core's provisioner once, and returns the number of NodeClaims that it has made.
func (r rig) launches() int {
	GinkgoHelper()
	before := len(claims())
	provisioner := part[*provisioning.Provisioner](r)
	provisioner.Trigger(uuid.NewUUID())
	done := make(chan error, 1)
	go func() { done <- lo.T2(provisioner.Reconcile(ctx)).B }()
	Eventually(func() chan error {
		// The batch closes by the clock.
		if clock.Waiters() == 2 {
			clock.Step(time.Minute)
		}
		return done
	}).Should(Receive(BeNil()))
	return len(claims()) - before
}

// Each spec here shows core doing one thing without the view and another with it. If an upgrade of core breaks the
// second half, the view must follow; if it breaks the first, that part of the view may no longer be needed.
var _ = Describe("The view", func() {
	var translated *view.Client
	BeforeEach(func() { translated = view.New(kube, keys.Reader{}, clock) })

	DescribeTable("keeps a node that stock would take, and blames no annotation that the user did not write",
		func(blame string, pool *v1.NodePool, options ...MachineOption) {
			create(pool)
			join(NewMachine("pool", "a", append(options, Consolidatable)...), NewMachine("pool", "roomy", Busy))
			Expect(extended(honoringAutoscaler).chosen()).To(BeEmpty())
			Expect(published(events.DisruptionBlocked)).To(ContainElements("Node/a: "+blame, "NodeClaim/a: "+blame))
			Expect(recorder.Events()).NotTo(ContainElement(HaveField("Message", ContainSubstring("do-not-disrupt"))))
			Expect(stock().chosen()).To(ConsistOf("a"))
		},
		Entry("for an on-completion pod", `Pod is protected by its "karpenter.sh/safe-to-evict" annotation (Pod=default/a-0)`,
			Pool("pool"), Working),
		Entry("for one that is skip-reschedule too", `Pod is protected by its "karpenter.sh/safe-to-evict" annotation (Pod=default/a-0)`,
			Pool("pool"), Running(Pod(OnCompletion, SkipReschedule))),
		Entry("for a Job's pod", `Pod is protected by its NodePool's "karpenter.sh/jobs-run-to-completion" annotation (Pod=default/a-0)`,
			Pool("pool", Key(apis.JobsRunToCompletionAnnotationKey, "true")), Running(Pod(OfJob))),
		Entry("for the autoscaler's pod", `Pod is protected by its "cluster-autoscaler.kubernetes.io/safe-to-evict" annotation (Pod=default/a-0)`,
			Pool("pool"), Running(Pod(Annotated(apis.AutoscalerSafeToEvictAnnotationKey, "false")))),
		Entry("for the autoscaler's node", `Disruption is blocked through the "cluster-autoscaler.kubernetes.io/scale-down-disabled" annotation`,
			Pool("pool"), OnNode(apis.AutoscalerScaleDownDisabledAnnotationKey, "true")),
		Entry("from drift with a terminationGracePeriod", `Pod is protected by its "karpenter.sh/safe-to-evict" annotation (Pod=default/a-0)`,
			Pool("pool", ConsolidateAfter("Never")), Working, Drifted, Grace(time.Hour)),
	)

	It("leaves core's words alone where the user did write do-not-disrupt", func() {
		create(Pool("pool"))
		join(NewMachine("pool", "a", Running(Pod(OnCompletion, Protected))))
		Expect(extended().chosen()).To(BeEmpty())
		Expect(published(events.DisruptionBlocked)).To(ContainElement(ContainSubstring(`"karpenter.sh/do-not-disrupt" annotation (Pod=default/a-0)`)))
	})

	It("rewords the event for a pod that terminationGracePeriod ends", func() {
		m := NewMachine("pool", "a", Working)
		join(m)
		original := terminatorevents.DisruptPodDelete(m.Pods[0], new(int64(1)), &Now)
		Expect(original.Message).To(ContainSubstring("do-not-disrupt"))
		translated.Recorder(ctx, recorder).Publish(original)
		Expect(published(events.Disrupted)).To(ConsistOf(HaveSuffix(`and its "karpenter.sh/safe-to-evict" annotation.`)))
	})

	It("ends a pod's protection at the deadline and not before", func() {
		create(Pool("pool"))
		join(NewMachine("pool", "a", Working, Drifted, Grace(time.Hour), Tainted(inventory.Closed, time.Hour-time.Second)))
		r := extended().settle()
		Expect(r.chosen()).To(BeEmpty())
		clock.Step(time.Second)
		Expect(r.disrupt()).To(ConsistOf(HaveField("Replacements", HaveLen(1))))
	})

	DescribeTable("still protects a Job's pod, after a restart, while the nodes drain of a pool that", func(meanwhile func(*Machine)) {
		pool, m := Pool("pool", Key(apis.JobsRunToCompletionAnnotationKey, "true")), NewMachine("pool", "a", Running(Pod(OfJob)))
		create(pool)
		m.Claim.OwnerReferences = []metav1.OwnerReference{{APIVersion: "karpenter.sh/v1", Kind: "NodePool", Name: pool.Name, UID: pool.UID}}
		join(m)
		extended().settle()
		Expect(kube.Delete(ctx, pool)).To(Succeed())
		Expect(kube.Delete(ctx, m.Node)).To(Succeed())
		meanwhile(m)
		extended().settle()
		seen := &corev1.Pod{}
		Expect(translated.Get(ctx, client.ObjectKeyFromObject(m.Pods[0]), seen)).To(Succeed())
		Expect(seen.Annotations).To(HaveKey(v1.DoNotDisruptAnnotationKey))
	},
		Entry("was deleted", func(*Machine) {}),
		Entry("was deleted, and created again without the key", func(*Machine) { create(Pool("pool")) }),
		Entry("was deleted, though the copy of its keys is spoiled", func(m *Machine) { annotate(m.Claim, "karpenter.sh/nodepool-keys", "{") }),
	)

	It("makes a drain wait for a job that tolerates every taint", func() {
		m := NewMachine("pool", "a", Running(Pod(OnCompletion, Protected, ToleratingEverything)))
		join(m)
		drain := func(c client.Client) error {
			return drainWith(terminator.NewTerminator(clock, c, newEvictionQueue(c), recorder), m.Node)
		}
		Expect(drain(kube)).To(Succeed())
		Expect(drain(translated)).To(MatchError(terminator.IsNodeDrainError, "IsNodeDrainError"))
	})

	DescribeTable("reaches the eviction queue only through the manager",
		func(serve func(controller.Controller) controller.Controller, jobEvicted bool) {
			NeedsCore("v1.15", "an eviction queue that reads do-not-disrupt")
			m := NewMachine("pool", "a", Working, Running(Pod(SkipReschedule)))
			join(m)
			queue := newEvictionQueue(translated)
			run(newManager(), serve(queue))
			enqueue(queue, m.Pods...)
			evicted := func(pod *corev1.Pod) func() bool { return func() bool { return fresh(pod).DeletionTimestamp != nil } }
			Eventually(evicted(m.Pods[1])).Should(BeTrue())
			Eventually(evicted(m.Pods[0])).MustPassRepeatedly(5).Should(Equal(jobEvicted))
		},
		Entry("unserved", func(c controller.Controller) controller.Controller { return c }, true),
		Entry("served", func(c controller.Controller) controller.Controller { return translated.Serve(c, view.Draining) }, false),
	)

	It("keeps skip-reschedule pods from restarting consolidateAfter", func() {
		filler, busy := NewMachine("pool", "filler", Running(Pod(SkipReschedule))), NewMachine("pool", "busy", Busy)
		join(filler, busy)
		run(newManager(), translated.Serve(podevents.NewController(clock, translated, cloudProvider), view.Scheduling))
		restarted := func(m *Machine) func() bool {
			return func() bool { return !fresh(m.Claim).Status.LastPodEventTime.IsZero() }
		}
		Eventually(restarted(busy)).Should(BeTrue())
		Consistently(restarted(filler)).Should(BeFalse())
	})

	It("keeps a pod that waits for spare room from triggering the provisioner", func() {
		filler, ordinary := Pod(Named("filler"), Unschedulable, SkipReschedule, OfReplicaSet), Pod(Named("ordinary"), Unschedulable)
		create(filler, ordinary)
		trigger := provisioning.NewPodController(translated, part[*provisioning.Provisioner](stock()), coreState)
		run(newManager(), translated.Serve(trigger, view.Scheduling))
		Eventually(coreState.PodAckTime).WithArguments(client.ObjectKeyFromObject(ordinary)).ShouldNot(BeZero())
		Consistently(coreState.PodAckTime).WithArguments(client.ObjectKeyFromObject(filler)).Should(BeZero())
	})

	DescribeTable("decides whether a pending pod earns a node, which in stock it does",
		func(want int, host traits, options ...PodOption) {
			create(Pool("pool"), Pod(append(options, Named("pending"), CPU("1"), Unschedulable)...))
			join(NewMachine("pool", "a", host...))
			Expect(extended().launches()).To(Equal(want))
			if want == 0 {
				Expect(stock().launches()).To(Equal(1))
			}
		},
		Entry("not beside a steered node with room", 0, traits{Tainted(inventory.Steered, 0)}),
		Entry("beside a closed one", 1, traits{Tainted(inventory.Closed, 0)}),
		Entry("not a ReplicaSet's skip-reschedule pod", 0, traits{Running(Pod(CPU("4")))}, SkipReschedule, OfReplicaSet),
		Entry("a bare one", 1, traits{Running(Pod(CPU("4")))}, SkipReschedule),
		Entry("a Job's", 1, traits{Running(Pod(CPU("4")))}, SkipReschedule, OfJob),
	)

	It("launches nothing for the skip-reschedule and on-completion pods of a draining node", func() {
		create(Pool("pool"))
		m := NewMachine("pool", "a", Working, Running(Pod(SkipReschedule)))
		join(m)
		Expect(kube.Delete(ctx, m.Claim)).To(Succeed())
		Expect(extended().launches()).To(BeZero())
		Expect(stock().launches()).To(Equal(1))
	})

	It("empties a node of skip-reschedule pods, unless a PDB or do-not-disrupt holds one", func() {
		create(Pool("pool", Policy(v1.ConsolidationPolicyWhenEmpty)), PDB("held", "held"))
		join(
			NewMachine("pool", "filler", Consolidatable, Running(Pod(SkipReschedule))),
			NewMachine("pool", "budgeted", Consolidatable, Running(Pod(SkipReschedule, App("held")))),
			NewMachine("pool", "protected", Consolidatable, Running(Pod(SkipReschedule, Protected))),
		)
		Expect(stock().chosen()).To(BeEmpty())
		Expect(extended().chosen()).To(ConsistOf("filler"))
	})

	It("leaves daemon overhead as it was", func() {
		daemons := coretest.DaemonSet(coretest.DaemonSetOptions{PodOptions: coretest.PodOptions{ResourceRequirements: Pod(CPU("500m")).Spec.Containers[0].Resources}})
		daemons.Name = "skip-reschedule"
		m := NewMachine("pool", "a", Running(Pod(SkipReschedule, CPU("3500m"))))
		create(Pool("pool"), daemons, Pod(Named("pending"), CPU("1"), Unschedulable))
		join(m)
		r := extended()
		for reconciler, object := range map[reconcile.Reconciler]client.Object{part[*informer.PodController](r): m.Pods[0], part[*informer.DaemonSetController](r): daemons} {
			Expect(reconciler.Reconcile(ctx, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object)})).Error().NotTo(HaveOccurred())
		}
		Expect(coreState.DeepCopyNodes()[0].DaemonSetRequests()).To(BeEmpty())
		Expect(r.launches()).To(Equal(1))
		launched, _ := lo.Find(claims(), func(c v1.NodeClaim) bool { return c.Name != "a" })
		Expect(launched.Spec.Resources.Requests.Cpu().String()).To(Equal("1500m"))
	})

	It("lets no translated field reach the API server or the cache", func() {
		m := NewMachine("pool", "a", Tainted(inventory.Steered, 0), Running(Pod(OnCompletion, ToleratingEverything), Pod(SkipReschedule, OfReplicaSet)))
		create(Pool("pool"))
		join(m)
		cache := frozenCache()
		onCache := view.New(lo.Must(client.New(config, client.Options{Cache: &client.CacheOptions{Reader: cache}})), keys.Reader{}, clock)
		for i, caller := range []context.Context{ctx, view.As(ctx, view.Scheduling), view.As(ctx, view.Tracking)} {
			pods := &corev1.PodList{}
			Expect(onCache.List(caller, pods, client.UnsafeDisableDeepCopy)).To(Succeed())
			Expect(onCache.Get(caller, client.ObjectKeyFromObject(m.Node), &corev1.Node{}, client.UnsafeDisableDeepCopy)).To(Succeed())
			for _, pod := range pods.Items {
				changed := pod.DeepCopy()
				changed.Labels = map[string]string{"patched": fmt.Sprint(i)}
				Expect(onCache.Update(caller, changed)).To(MatchError(ContainSubstring("refusing to update pod default/" + pod.Name)))
				Expect(onCache.Status().Update(caller, changed)).To(MatchError(ContainSubstring("refusing")))
				Expect(onCache.Patch(caller, changed, client.MergeFrom(&pod))).To(Succeed())
			}
		}
		for _, reader := range []client.Reader{kube, cache} {
			for _, written := range m.Pods {
				pod := &corev1.Pod{}
				Expect(reader.Get(ctx, client.ObjectKeyFromObject(written), pod)).To(Succeed())
				Expect([]any{pod.Annotations, pod.OwnerReferences, pod.Spec}).To(Equal([]any{written.Annotations, written.OwnerReferences, written.Spec}))
			}
			node := &corev1.Node{}
			Expect(reader.Get(ctx, client.ObjectKeyFromObject(m.Node), node)).To(Succeed())
			Expect(node.Spec.Taints).To(HaveLen(1))
		}
	})

	It("shows the soft taint to core's own taint writer, which would otherwise drop it", func() {
		create(Pool("pool"))
		m := NewMachine("pool", "a", Consolidatable, Tainted(inventory.Steered, 0))
		join(m)
		Expect(extended().chosen()).To(ConsistOf("a"))
		Expect(fresh(m.Node).Spec.Taints).To(ConsistOf(HaveField("Key", apis.AwaitingCompletionTaintKey), HaveField("Key", v1.DisruptedTaintKey)))
	})
})
