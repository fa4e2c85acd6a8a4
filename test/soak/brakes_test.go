package soak_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/soak"
)

// pause writes a pause that has been confirmed, and returns the step that resumes.
func (s *story) pause(pool, length string) func() {
	pause := Pause(pool, length)
	pause.CreationTimestamp, pause.Status.SeenBy = metav1.NewTime(s.now), []v1alpha1.Sighting{{Controller: "first"}}
	s.write(pause, false)
	return func() { s.write(pause, true) }
}

// replaceBusy replaces two machines with pods, so far apart.
func replaceBusy(apart time.Duration, options ...MachineOption) func(*story) {
	return func(s *story) {
		s.pod("one", "a", OfReplicaSet)
		s.pod("two", "b", OfReplicaSet)
		s.pass(time.Minute)
		s.replace("a")
		s.pass(apart)
		s.change("b", options...)
		s.replace("b")
	}
}

var _ = Describe("Of brakes, the checker", func() {
	DescribeTable("catches", catches,
		Entry("a delete in a pause, of a node chosen before", soak.PausePassed, plain, func(s *story) {
			s.choose("a", drifted)
			s.pause("", "1h")
			s.delete("a")
		}),
		Entry("a commit in a pause", soak.PausePassed, Replicas(4), func(s *story) { s.pause("pool", "1h"); s.edit(Replicas(3)); s.commit("a") }),
		Entry("a deadline in a pause", soak.DeadlineInPause, waits("40s"), func(s *story) {
			s.closeOnJob()
			s.tellIn(40 * time.Second)
			s.pause("", "1h")
			s.evictAfter(time.Minute)
		}),
		Entry("a rate that is passed", soak.RatePassed, Rate("1/1m"), replaceBusy(45*time.Second)),
		Entry("a rollout outside its window", soak.WindowPassed, RolloutWindow(AtNight), func(s *story) { s.replace("a") }),
		Entry("consolidation outside its window", soak.WindowPassed, ConsolidationWindow(AtNight), func(s *story) { s.choose("a", underused) }),
	)

	DescribeTable("allows", allows,
		Entry("a user's delete in a pause", plain, func(s *story) { s.pause("", "1h"); s.lose("a"); s.remove("a") }),
		Entry("a removal while another pool is paused", plain, func(s *story) { s.pause("other", "1h"); s.replace("a") }),
		Entry("a removal after a resume", plain, func(s *story) { s.pause("", "1h")(); s.replace("a") }),
		Entry("a removal once a pause has run out", plain, func(s *story) { s.pause("", "20s"); s.pass(20 * time.Second); s.replace("a") }),
		Entry("a rate that is kept", Rate("1/1m"), replaceBusy(time.Minute)),
		Entry("a node that passes the rate on request", Rate("1/1m"), replaceBusy(time.Second, ToReplaceNow)),
		Entry("a rollout in its window", RolloutWindow("0 13 * * * for 1h in Europe/Berlin"), func(s *story) { s.replace("a") }),
		Entry("an empty node at any hour", ConsolidationWindow(AtNight), func(s *story) { s.choose("a", empty); s.remove("a") }),
	)

	It("counts a pause only from the controller's word", func() {
		Expect(check(plain, func(s *story) {
			pause := Pause("", "1h")
			pause.CreationTimestamp = metav1.NewTime(s.now)
			s.write(pause, false)
			s.replace("a")
		}).Violations).To(BeEmpty())
	})
})
