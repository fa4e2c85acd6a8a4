package differential_test

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/soak/differential"
)

func TestDifferential(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Differential")
}

// story is a run on two nodes in two zones. Web has a pod in each, api has one, and db has one under a budget.
type story struct {
	*differential.Recorder
	now  time.Time
	pods map[string]*corev1.Pod
	made int
}

func (s *story) pass(seconds int) { s.now = s.now.Add(time.Duration(seconds) * time.Second) }

func (s *story) launch(zone string) {
	s.made++
	m := NewMachine("pool", fmt.Sprint("node-", s.made), Zone(zone))
	s.Observe(m.Claim, false, s.now)
	s.Observe(m.Node, false, s.now)
}

func (s *story) start(name, node string, options ...PodOption) {
	s.made++
	pod := Pod(append(options, Ready)...)
	pod.UID, pod.Spec.NodeName, s.pods[name] = types.UID(fmt.Sprint(s.made)), node, pod
	s.Observe(pod, false, s.now)
}

func (s *story) restart(app string, seconds int) {
	s.Observe(s.pods[app], true, s.now)
	s.pass(seconds)
	s.start(app, "node-1", App(app))
}

var spread = Spread("web", corev1.LabelTopologyZone, corev1.NodeInclusionPolicyIgnore)

// play runs what stock does too, with the fault planted while the budget stands.
func play(plant, atTheEnd func(*story)) differential.Outcome {
	s := &story{Recorder: differential.NewRecorder(), now: Now, pods: map[string]*corev1.Pod{}}
	s.launch(ZoneA)
	s.launch(ZoneB)
	s.start("web-a", "node-1", spread)
	s.start("web-b", "node-2", spread)
	s.start("api", "node-1", App("api"))
	s.start("db", "node-1", App("db"))
	s.Begin(s.now, "db")
	s.launch(ZoneA)
	s.restart("api", 10)
	plant(s)
	s.Unguard(s.now)
	s.restart("db", 10)
	s.pass(100)
	atTheEnd(s)
	return s.Outcome(s.now)
}

func nothing(*story) {}

var _ = Describe("The differential checker", func() {
	stock := play(nothing, nothing)

	It("passes a run that is as good, or differs only by chance", func() {
		Expect(differential.Compare(stock, stock)).To(BeEmpty())
		Expect(differential.Compare(stock, play(func(s *story) {
			s.restart("api", 20)
			s.launch(ZoneA)
			s.launch(ZoneA)
		}, nothing))).To(BeEmpty())
	})

	DescribeTable("catches", func(kind differential.Kind, plant, atTheEnd func(*story)) {
		Expect(differential.Compare(stock, play(plant, atTheEnd))).To(ConsistOf(HaveField("Kind", kind)))
	},
		Entry("a preemption", differential.Preemption, func(s *story) {
			victim := s.pods["web-a"].DeepCopy()
			victim.Status.Conditions = append(victim.Status.Conditions, corev1.PodCondition{Type: corev1.DisruptionTarget, Reason: corev1.PodReasonPreemptionByScheduler})
			s.Observe(victim, false, s.now)
		}, nothing),
		Entry("two replicas that end in one zone", differential.Spread, func(s *story) {
			s.start("web-c", "node-2", spread)
			s.Observe(s.pods["web-a"], true, s.now)
		}, nothing),
		Entry("a longer outage", differential.Outage, func(s *story) { s.restart("api", 26) }, nothing),
		Entry("any outage under a budget", differential.Outage, func(s *story) { s.restart("db", 1) }, nothing),
		Entry("an outage that has not ended", differential.Outage, nothing, func(s *story) {
			s.Observe(s.pods["api"], true, s.now)
			s.pass(30)
		}),
		Entry("a third extra launch", differential.Launches, func(s *story) {
			for range 3 {
				s.launch(ZoneA)
			}
		}, nothing),
		Entry("a launch near the end", differential.Restless, nothing, func(s *story) { s.launch(ZoneA) }),
	)
})
