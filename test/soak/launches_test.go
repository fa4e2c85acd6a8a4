package soak_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/soak"
)

// churn launches the machines one after another, and removes each before the next.
func (s *story) churn(names string) {
	for _, name := range names {
		s.launch(string(name))
		s.pass(10 * time.Second)
		s.remove(string(name))
	}
}

var _ = Describe("Of launches, the checker", func() {
	DescribeTable("catches", catches,
		Entry("one that nothing asked for", soak.NeedlessLaunch, plain, func(s *story) { s.pod("web", "a"); s.launch("e") }),
		Entry("a loop for one pending pod", soak.NeedlessLaunch, plain, func(s *story) { s.pod("web", ""); s.churn("efgh") }),
		Entry("a loop for one pod of a leaving node", soak.NeedlessLaunch, plain, func(s *story) { s.pod("web", "a"); s.choose("a", drifted); s.churn("efgh") }),
		Entry("one for a pod that was placed long ago", soak.NeedlessLaunch, plain, func(s *story) {
			s.pod("web", "")
			s.pod("web", "a")
			s.pass(time.Minute)
			s.launch("e")
		}),
		Entry("one for filler", soak.NeedlessLaunch, plain, func(s *story) { s.pod("filler", "", SkipReschedule, OfReplicaSet); s.launch("e") }),
		Entry("one for a DaemonSet's pod", soak.NeedlessLaunch, plain, func(s *story) { s.pod("agent", "", Daemon); s.launch("e") }),
		Entry("one that is closed while it starts", soak.ClosedEarly, plain, func(s *story) {
			s.pod("web", "")
			s.launch("e", Labeled(v1.NodeInitializedLabelKey, ""))
			s.change("e", closed)
		}),
		Entry("one for an idle drifted node", soak.NeedlessLaunch, plain, func(s *story) { s.choose("a", drifted); s.launch("e") }),
		Entry("a second for one that a floor needs", soak.NeedlessLaunch, threeNodes, func(s *story) { s.choose("a", drifted); s.launch("ef") }),
		Entry("a loop in a static pool", soak.NeedlessLaunch, Replicas(4), func(s *story) { s.churn("efgh") }),
	)

	DescribeTable("allows", allows,
		Entry("one for each pending pod", plain, func(s *story) {
			for _, name := range []string{"e", "f", "g", "h", "i"} {
				s.pod(name, "")
			}
			s.launch("efghi")
		}),
		Entry("one that crosses the pod's binding", plain, func(s *story) { s.pod("web", ""); s.pod("web", "a"); s.launch("e") }),
		Entry("a replacement", plain, func(s *story) { s.pod("web", "a"); s.choose("a", drifted); s.launch("e") }),
		Entry("one for each drifted node that a floor needs", threeNodes, func(s *story) { s.choose("ab", drifted); s.launch("ef") }),
		Entry("one for a Job's skip-reschedule pod", plain, func(s *story) { s.pod("filler", "", SkipReschedule, OfJob); s.launch("e") }),
		Entry("one for filler that could preempt", plain, func(s *story) { s.pod("filler", "", SkipReschedule, OfReplicaSet, ofPriority(1000)); s.launch("e") }),
		Entry("another for each that fails", plain, func(s *story) {
			s.pod("web", "")
			for _, name := range []string{"e", "f", "g", "h", "i"} {
				s.launch(name)
				s.lose(name)
				s.remove(name)
			}
		}),
		Entry("another for each leader", plain, func(s *story) { s.pod("web", ""); s.churn("efg"); s.outage(time.Minute); s.launch("h") }),
		Entry("a static pool to grow", Replicas(4), func(s *story) { s.edit(Replicas(8)); s.launch("efgh") }),
		Entry("a growth that crosses a scale-down", Replicas(8), func(s *story) { s.edit(Replicas(1)); s.launch("efgh") }),
		Entry("a static pool to replace every node", Replicas(4), func(s *story) {
			s.choose("abc", drifted)
			s.launch("efg")
			s.remove("abc")
			s.choose("d", drifted)
			s.launch("h")
		}),
	)
})
