package soak_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/soak"
)

func waits(length string) PoolOption { return Key(apis.MaxCompletionWaitAnnotationKey, length) }

func (s *story) tell(ending string) {
	s.write(&corev1.Event{
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Name: "job"},
		Reason:         apis.EventAwaitingCompletion, Message: "Node a is closed and waits for this pod to end" + ending,
	}, false)
}

func (s *story) tellNever() { s.tell(", with no deadline") }

func (s *story) tellIn(wait time.Duration) {
	s.tell(" until " + s.now.Add(wait).Format(time.RFC3339) + "; after that the pod can be evicted")
}

func (s *story) closeOnJob() { s.job(); s.change("a", closed) }

func (s *story) evictAfter(wait time.Duration) { s.pass(wait); s.job(evicted) }

var _ = Describe("Where a job is stopped, the checker", func() {
	DescribeTable("catches", catches,
		Entry("a deadline that was never told", soak.JobEvicted, waits("40s"), func(s *story) { s.closeOnJob(); s.evictAfter(time.Minute) }),
		Entry("a job that was told that there is none", soak.JobEvicted, plain, func(s *story) {
			s.closeOnJob()
			s.tellNever()
			s.edit(waits("40s"))
			s.evictAfter(time.Minute)
		}),
		Entry("an eviction a second early", soak.DeadlineBroken, waits("40s"), func(s *story) {
			s.closeOnJob()
			s.tellIn(40 * time.Second)
			s.evictAfter(39 * time.Second)
		}),
		Entry("a later wait that counts from the closing", soak.DeadlineBroken, plain, func(s *story) {
			s.closeOnJob()
			s.pass(50 * time.Second)
			s.edit(waits("40s"))
			s.tellIn(-10 * time.Second)
			s.evictAfter(time.Second)
		}),
		Entry("a shorter wait that counts from the closing", soak.DeadlineBroken, waits("1h"), func(s *story) {
			s.closeOnJob()
			s.pass(50 * time.Second)
			s.edit(waits("40s"))
			s.tellIn(0)
			s.evictAfter(time.Second)
		}),
		Entry("a deadline that was put off", soak.DeadlineBroken, waits("40s"), func(s *story) {
			s.closeOnJob()
			s.tellIn(40 * time.Second)
			s.edit(waits("1h"))
			s.tellIn(time.Hour)
			s.evictAfter(time.Minute)
		}),
		Entry("the deadline of a node that has reopened", soak.JobEvicted, waits("40s"), func(s *story) {
			s.closeOnJob()
			s.tellIn(40 * time.Second)
			s.change("a", reopened)
			s.evictAfter(time.Minute)
		}),
		Entry("a Job's pod that a deleted pool's key protects", soak.JobEvicted, Key(apis.JobsRunToCompletionAnnotationKey, "true"), func(s *story) {
			s.pod("build", "a", OfJob)
			s.write(s.pool, true)
			s.delete("a")
			s.pod("build", "a", OfJob, evicted)
		}),
		Entry("a job that a user's delete evicts", soak.JobEvicted, plain, func(s *story) { s.job(); s.lose("a"); s.delete("a"); s.job(evicted) }),
		Entry("a NotReady node that Karpenter takes from under a job", soak.JobEvicted, plain, func(s *story) {
			s.job()
			s.change("a", NotReady)
			s.pass(time.Minute)
			s.remove("a")
		}),
	)

	DescribeTable("allows",
		func(option PoolOption, tell func(*story)) {
			report := check(option, tell)
			Expect(report.Violations).To(BeEmpty())
			Expect(report.Seen).To(HaveKey(soak.DeadlineReached))
		},
		Entry("a deadline that was told", waits("40s"), func(s *story) { s.closeOnJob(); s.tellIn(40 * time.Second); s.evictAfter(40 * time.Second) }),
		Entry("a later wait that counts from then", plain, func(s *story) {
			s.closeOnJob()
			s.tellNever()
			s.pass(50 * time.Second)
			s.edit(waits("40s"))
			s.tellIn(40 * time.Second)
			s.evictAfter(40 * time.Second)
		}),
		Entry("a deadline that stands while the node opens for a pod", waits("2m"), func(s *story) {
			s.job()
			s.change("a", closedByCordon)
			s.tellIn(2 * time.Minute)
			s.change("a", steered)
			s.pass(time.Minute)
			s.change("a", closedByCordon)
			s.evictAfter(time.Minute)
		}),
		Entry("an eviction that crosses the end of the wait", waits("40s"), func(s *story) {
			s.closeOnJob()
			s.tellIn(40 * time.Second)
			s.pass(time.Minute)
			s.edit(waits("Never"))
			s.tellNever()
			s.evictAfter(time.Second)
		}),
	)

	DescribeTable("does not blame Karpenter for", allows,
		Entry("a NotReady node that a user deletes", plain, func(s *story) {
			s.job()
			s.change("a", NotReady)
			s.pass(time.Minute)
			s.lose("a")
			s.remove("a")
		}),
		Entry("a preemption", plain, func(s *story) {
			s.job()
			s.job(evicted, func(pod *corev1.Pod) { pod.Status.Conditions[0].Reason = corev1.PodReasonPreemptionByScheduler })
		}),
		Entry("a pending job that is withdrawn", plain, func(s *story) { s.write(s.pod("job", "", OnCompletion), true) }),
	)
})
