package integration

import (
	"fmt"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/completion"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/wake"
	"github.com/karpenter-scaledown/scaledown/internal/core/simulate"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func tainted(want inventory.TaintMode) []string {
	return lo.FilterMap(nodes(), func(node corev1.Node, _ int) (string, bool) {
		mode, _ := inventory.TaintModeOf(&node)
		return node.Name, mode == want
	})
}

// complete runs the completion controller every ten seconds for half a minute.
func (r rig) complete() {
	GinkgoHelper()
	for range 4 {
		Expect(part[*completion.Controller](r.synced()).Reconcile(ctx)).Error().NotTo(HaveOccurred())
		clock.Step(10 * time.Second)
	}
}

var _ = Describe("The completion controller", func() {
	job := func(cpu string, options ...PodOption) MachineOption {
		return Running(Pod(append(options, OnCompletion, CPU(cpu))...))
	}

	It("steers one of two nodes that are surplus because of each other, then writes no more, and reopens it when needed", func() {
		create(Pool("pool"))
		a, b := NewMachine("pool", "a", job("1")), NewMachine("pool", "b", job("2"))
		join(a, b)
		r := extended()
		r.complete()
		Expect(tainted(inventory.Steered)).To(ConsistOf("a"))

		settled := nodes()
		r.complete()
		extended().complete()
		Expect(nodes()).To(Equal(settled))

		bind(b, Pod(CPU("2")))
		r = extended()
		r.complete()
		Expect(tainted(inventory.Steered)).To(BeEmpty())
		Expect(published(apis.EventReopened)).To(ContainElement(HavePrefix("Node/a: Reopened")))
	})

	It("does not count room that the jobs could not use", func() {
		create(Pool("pool"))
		inZoneA := func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: ZoneA} }
		join(NewMachine("pool", "a", job("1", inZoneA)), NewMachine("pool", "b", Busy, Zone(ZoneB)))
		extended().complete()
		Expect(tainted(inventory.Steered)).To(BeEmpty())
	})

	It("closes a drifted node, keeps its other taints, and tells each job the deadline", func() {
		create(Pool("pool", Key(apis.MaxCompletionWaitAnnotationKey, "2h")))
		m := NewMachine("pool", "a", Working, Working, Busy, Drifted, Grace(time.Minute))
		m.Node.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
		join(m)
		clock.Step(time.Millisecond)
		extended().complete()
		Expect(fresh(m.Node).Spec.Taints).To(ConsistOf(HaveField("Key", "gpu"), HaveField("Key", apis.AwaitingCompletionTaintKey)))
		const deadline = ": Node a is closed and waits for this pod to end until 2030-01-01T14:00:01Z; after that the pod can be evicted"
		Expect(published(apis.EventAwaitingCompletion)).To(ConsistOf(
			HavePrefix("Node/a: Closed"), HavePrefix("NodeClaim/a: Closed"), "Pod/a-0"+deadline, "Pod/a-1"+deadline))
	})

	It("keeps a node closed in the moment after a long job has ended", func() {
		create(Pool("pool"))
		m := NewMachine("pool", "a", Working, Drifted, Tainted(inventory.Closed, time.Hour))
		join(m)
		r := extended()
		r.complete()
		finish(m.Pods[0])
		r.complete()
		Expect(tainted(inventory.Closed)).To(ConsistOf("a"))
	})

	It("does not spend the drift budget twice on a stale cache", func() {
		create(Pool("pool", Budget("1")))
		join(NewMachine("pool", "a", Working, Drifted), NewMachine("pool", "b", Working, ConditionFor(v1.ConditionTypeDrifted, time.Minute)))
		source := sourceOn(frozenCache())
		c := completion.NewController(source, engineOn(source), simulate.Simulator{Cluster: coreState}, kube, delivering{recorder})
		Expect(c.Reconcile(ctx)).Error().NotTo(HaveOccurred())
		// As far as the stale cache can tell, b is now the one to close.
		stale := &v1.NodeClaimList{}
		Expect(source.Cache.List(ctx, stale, client.UnsafeDisableDeepCopy)).To(Succeed())
		for i := range stale.Items {
			inventory.Condition(&stale.Items[i], v1.ConditionTypeDrifted).LastTransitionTime.Time = Now.Add(-time.Duration(stale.Items[i].Name[0]) * time.Hour)
		}
		Expect(c.Reconcile(ctx)).Error().NotTo(HaveOccurred())
		Expect(tainted(inventory.Closed)).To(ConsistOf("a"))
	})

	It("closes a static pool's choice, which goes only after its job, and warns meanwhile", func() {
		pool, waiting := Pool("gpu", Replicas(1)), NewMachine("gpu", "job", Working)
		create(pool)
		join(waiting, NewMachine("gpu", "idle"), NewMachine("gpu", "busy", Busy))
		extended().complete()
		for range 2 {
			Expect(scaleDown(pool, kube, kube)).To(Succeed())
		}
		Expect(deleted()).To(ConsistOf("idle"))
		Expect(tainted(inventory.Closed)).To(ConsistOf("job"))
		Expect(published(apis.EventScaleDownInProgress)).To(ConsistOf("NodePool/gpu: NodePool gpu has 2 nodes for 1 replicas, because 1 must " +
			"wait for on-completion pods. Drift and repair are paused for this pool meanwhile; to end that now, set replicas to 2 or more"))
		finish(waiting.Pods[0])
		Expect(scaleDown(pool, kube, kube)).To(Succeed())
		Expect(deleted()).To(ConsistOf("idle", "job"))
	})

	It("spares a static node whose job the cache has not seen", func() {
		pool, m := Pool("gpu", Replicas(0)), NewMachine("gpu", "a")
		create(pool)
		join(m)
		stale := frozenCache()
		bind(m, Pod(OnCompletion))
		Expect(scaleDown(pool, stale, kube)).To(Succeed())
		Expect(deleted()).To(BeEmpty())
	})
})

var _ = DescribeTable("Consolidation is woken",
	func(woken bool, change func(*v1.NodePool, *Machine)) {
		pool := Pool("pool", Key(apis.JobsRunToCompletionAnnotationKey, "true"))
		m := NewMachine("pool", "a", Busy, Working, Running(Pod(OfJob)), Tainted(inventory.Closed, 0))
		create(pool)
		join(m)
		var calls atomic.Int32
		mgr := newManager()
		run(mgr, wake.NewController(mgr.GetClient(), keys.Reader{}, func() { calls.Add(1) }))
		// A first call shows that the watches are up.
		Eventually(func() int32 {
			annotate(m.Claim, apis.DeprovisioningPriorityAnnotationKey, fmt.Sprint(time.Now().Nanosecond()))
			return calls.Load()
		}).Should(BeNumerically(">", 0))
		Eventually(calls.Swap).WithArguments(int32(0)).MustPassRepeatedly(5).Should(BeZero())
		change(pool, m)
		if woken {
			Eventually(calls.Load).WithTimeout(10 * time.Second).Should(BeNumerically(">", 0))
		} else {
			Consistently(calls.Load).Should(BeZero())
		}
	},
	Entry("not by an ordinary pod ending, as in stock", false, func(_ *v1.NodePool, m *Machine) { finish(m.Pods[0]) }),
	Entry("by an on-completion pod ending", true, func(_ *v1.NodePool, m *Machine) { finish(m.Pods[1]) }),
	Entry("by a protected Job's pod ending", true, func(_ *v1.NodePool, m *Machine) { finish(m.Pods[2]) }),
	Entry("by a pod's key", true, func(_ *v1.NodePool, m *Machine) { annotate(m.Pods[0], apis.SkipRescheduleAnnotationKey, "true") }),
	Entry("by a pool's key", true, func(p *v1.NodePool, _ *Machine) { unannotate(p, apis.JobsRunToCompletionAnnotationKey) }),
	Entry("by a node reopening", true, func(_ *v1.NodePool, m *Machine) { patch(m.Node, `{"spec":{"taints":null}}`) }),
)

var _ = It("The waker forgets a node whose job ended after the Node had gone", func() {
	m, marker := NewMachine("pool", "a", Working), NewMachine("pool", "marker")
	join(m, marker)
	remove(m.Node)
	var calls atomic.Int32
	mgr := newManager()
	run(mgr, wake.NewController(mgr.GetClient(), keys.Reader{}, func() { calls.Add(1) }))
	Eventually(func() int32 {
		annotate(marker.Claim, apis.DeprovisioningPriorityAnnotationKey, fmt.Sprint(time.Now().Nanosecond()))
		return calls.Load()
	}).Should(BeNumerically(">", 0))
	quiet := func() { Eventually(calls.Swap).WithArguments(int32(0)).MustPassRepeatedly(5).Should(BeZero()) }
	quiet()
	finish(m.Pods[0])
	Eventually(calls.Load).Should(BeNumerically(">", 0))
	quiet()
	// This wakes consolidation for a node that is remembered.
	editStatus(m.Claim, func(claim *v1.NodeClaim) { claim.StatusConditions().SetTrue(v1.ConditionTypeConsolidatable) })
	Consistently(calls.Load).Should(BeZero())
})
