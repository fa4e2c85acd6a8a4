package keys_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A pod's keys", func() {
	const (
		ours   = "karpenter.sh/safe-to-evict"
		theirs = "cluster-autoscaler.kubernetes.io/safe-to-evict"
		agent  = "cluster-autoscaler.kubernetes.io/daemonset-pod"
	)
	plain, honoring := keys.Reader{}, keys.Reader{HonorAutoscaler: true}

	DescribeTable("mean",
		func(reader keys.Reader, key, value string, want keys.Pod, problems int) {
			got := reader.Pod(Pod(Annotated(key, value)))
			Expect(got.Problems).To(HaveLen(problems))
			got.Problems = nil
			Expect(got).To(Equal(want))
		},
		func(reader keys.Reader, key, value string, _ keys.Pod, _ int) string {
			return key + "=" + value + map[bool]string{true: " under the flag"}[reader.HonorAutoscaler]
		},
		Entry(nil, plain, ours, " On-Completion ", keys.Pod{OnCompletionKey: ours}, 0),
		Entry(nil, plain, theirs, "on-completion", keys.Pod{OnCompletionKey: theirs}, 0),
		Entry(nil, plain, ours, "true", keys.Pod{}, 0),
		Entry(nil, plain, ours, "False", keys.Pod{DoNotDisruptKey: ours}, 0),
		Entry(nil, plain, theirs, "false", keys.Pod{}, 0),
		Entry(nil, honoring, theirs, "false", keys.Pod{DoNotDisruptKey: theirs}, 0),
		Entry(nil, plain, ours, "on-complete", keys.Pod{OnCompletionKey: ours}, 1),
		Entry(nil, plain, ours, "", keys.Pod{OnCompletionKey: ours}, 1),
		Entry(nil, honoring, theirs, "on-complete", keys.Pod{}, 1),
		Entry(nil, plain, "karpenter.sh/skip-reschedule", "TRUE", keys.Pod{SkipReschedule: true}, 0),
		Entry(nil, plain, "cluster-autoscaler.kubernetes.io/skip-reschedule", "true", keys.Pod{SkipReschedule: true}, 0),
		Entry(nil, plain, "karpenter.sh/skip-reschedule", "yes", keys.Pod{}, 1),
		Entry(nil, plain, agent, "true", keys.Pod{}, 0),
		Entry(nil, honoring, agent, "true", keys.Pod{SkipReschedule: true}, 0),
	)

	DescribeTable("make it on-completion in a pool whose jobs run to completion",
		func(want bool, options ...PodOption) {
			Expect(plain.Pod(Pod(options...)).OnCompletion(keys.Pool{JobsRunToCompletion: true})).To(Equal(want))
		},
		Entry("if it is a Job's", true, OfJob),
		Entry("even if it is safe to evict", true, OfJob, Annotated(ours, "true")),
		Entry("not if it is another group's Job", false, OwnedBy("batch.example/v1", "Job")),
		Entry("not if it is a DaemonSet's", false, OnCompletion, Daemon),
		Entry("not if it is a mirror", false, OnCompletion, Mirror),
	)

	It("do not protect a DaemonSet's pod, which would keep every node", func() {
		Expect(honoring.Pod(Pod(Daemon, Annotated(theirs, "false")))).To(BeZero())
	})

	DescribeTable("confine it to spare room",
		func(want bool, options ...PodOption) { Expect(plain.SpareRoomOnly(Pod(options...))).To(Equal(want)) },
		Entry("if its owner would recreate it", true, SkipReschedule, OfReplicaSet),
		Entry("not if it is bare", false, SkipReschedule),
		Entry("not if it is a Job's", false, SkipReschedule, OfJob),
		Entry("not if it is on-completion too", false, SkipReschedule, OfReplicaSet, OnCompletion),
	)
})
