package surge_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func podNames(surges []*inventory.Surge) []string {
	return lo.Map(surges, func(s *inventory.Surge, _ int) string { return s.Pod.Name })
}

var _ = Describe("Surges", func() {
	var s *scene
	var api Service
	BeforeEach(func() {
		s, api = newScene(), NewService("api", 1)
		Running(api.Pod("other", Surging))(s.old)
		s.Workloads = Workloads(s.web, api)
	})

	It("go in turn under a quota", func() {
		released(s)
		succeeded(s)
		marks.ReleasePod(s.old.Pods[1], api.Deployment, marks.Released{Since: Now, Deadline: Now.AddDate(0, 0, 1), Replicas: 1, Ready: 1})
		Expect(s.next(surge.Attempt{})).To(And(HaveField("Requeue", BeEmpty()), HaveField("Evict", BeEmpty())))

		api.ReplicaSet.Status.Conditions = []appsv1.ReplicaSetCondition{{Type: appsv1.ReplicaSetReplicaFailure, Message: "forbidden: exceeded quota: pods"}}
		plan := s.next(surge.Attempt{})
		Expect(podNames(plan.Requeue)).To(ConsistOf("other"))
		Expect(podNames(plan.Evict)).To(ConsistOf("first"))

		marks.RestorePod(s.old.Pods[1])
		limited := surge.Attempt{Progress: surge.Progress{Quotas: plan.Quotas}}
		Expect(podNames(s.next(limited).Queued)).To(ConsistOf("other"))
		s.old.Pods = s.old.Pods[1:]
		Expect(podNames(s.next(limited).Release)).To(ConsistOf("other"))
	})

	It("wait for no turn behind one whose time is up", func() {
		overdue(s)
		starting(s)
		limited := surge.Attempt{MustGo: true, Progress: surge.Progress{Quotas: map[string]int{"default": 1}}}
		Expect(podNames(s.next(limited).Release)).To(ConsistOf("other"))
	})

	It("of one ReplicaSet are served in the order of their release", func() {
		scaledTo(2)(s)
		Running(s.web.Pod("earlier", Surging))(s.old)
		record := s.Inventory().ReleaseRecord(s.surge(), Now.AddDate(0, 0, 1))
		marks.ReleasePod(s.pod, s.web.Deployment, record)
		record.Since = record.Since.AddDate(0, 0, -1)
		marks.ReleasePod(s.old.Pods[2], s.web.Deployment, record)
		succeeded(s)
		Expect(podNames(s.node().SurgesIn(inventory.SurgeServed))).To(ConsistOf("earlier"))
	})

	It("that could preempt come first, and none joins one that is on its way", func() {
		divide := func() surge.Releases { return surge.Divide(s.Inventory(), s.next(surge.Attempt{}).Release) }
		Expect(divide()).To(And(HaveField("Careful", BeEmpty()), HaveField("Plain", HaveLen(2))))
		InClass(PriorityClass(10, corev1.PreemptNever))(s.pod)
		Expect(divide().Careful).To(BeEmpty())
		InClass(PriorityClass(10, corev1.PreemptLowerPriority))(s.pod)
		Expect(podNames(lo.Flatten(divide().Careful))).To(ConsistOf("first"))
		released(s)
		Expect(podNames(divide().Queued)).To(ConsistOf("other"))
		starting(s)
		Expect(podNames(divide().Plain)).To(ConsistOf("other"))
	})
})
