package soak_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpenter-scaledown/scaledown/test/soak"
)

const longAfterSurge = surgeWait + 2*time.Minute

func ofNextReplicaSet(pod *corev1.Pod) { pod.OwnerReferences[0].UID = "next" }

var _ = Describe("Of orphans, the checker", func() {
	DescribeTable("catches",
		func(tell func(*story)) { catches(soak.PodOrphaned, waiting, surging(tell)) },
		Entry("a pod without an owner, at once", func(s *story) { s.old(released, func(pod *corev1.Pod) { pod.OwnerReferences = nil }) }),
		Entry("a pod that stays released", func(s *story) { s.release(); s.pass(longAfterSurge) }),
		Entry("a pod that does not get its label back", func(s *story) { s.release(); s.old(hashed("")); s.pass(longAfterSurge) }),
		Entry("a pod that does not get its controller back", func(s *story) { s.release(); s.old(uncontrolled); s.pass(longAfterSurge) }),
		Entry("a pod that keeps its record", func(s *story) { s.release(); s.old(annotatedReleased); s.pass(longAfterSurge) }),
		Entry("a successor that stays after the hand-back", func(s *story) { s.release(); s.old(); s.pass(longAfterSurge) }),
		Entry("a pod that outlives its Deployment", func(s *story) { s.old(released); s.old(); s.write(s.deploy(1), true); s.pass(longAfterSurge) }),
	)

	DescribeTable("finds left over",
		func(tell func(*story)) { findsLeftOver(soak.PodOrphaned, waiting, surging(tell)) },
		Entry("a released pod", func(s *story) { s.release() }),
		Entry("a pod too many", func(s *story) { s.release(); s.old() }),
	)

	DescribeTable("finds nothing amiss with",
		func(tell func(*story)) {
			Expect(check(waiting, surging(tell))).To(And(HaveField("Violations", BeEmpty()), HaveField("Leftovers", BeEmpty())))
		},
		Entry("a hand-back soon after the deadline", func(s *story) { s.release(); s.pass(surgeWait + 30*time.Second); s.old(); s.successor(deleted) }),
		Entry("a hand-back after a long outage", func(s *story) { s.release(); s.pass(time.Minute); s.outage(time.Hour); s.old(); s.successor(deleted) }),
		Entry("one surge straight after another", func(s *story) {
			for range 2 {
				s.old(released)
				s.pass(surgeWait)
				s.old()
			}
		}),
		Entry("a released pod that shuts down slowly", func(s *story) { s.release(); s.old(released, deleted); s.pass(longAfterSurge) }),
		Entry("a rollout's extra pod", func(s *story) {
			s.old(released)
			s.old()
			s.deploy(1, rolling)
			s.successor(ofNextReplicaSet, starting)
			s.pass(longAfterSurge)
		}),
	)
})
