package soak_test

import (
	"time"

	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/soak"
)

// These lie on either side of the two minutes, and two of the first add up to more.
const inTime, overdue = 110 * time.Second, 130 * time.Second

// answer writes the DisruptionBlocked condition of a.
func (s *story) answer(blocked metav1.ConditionStatus, reason apis.Reason, message string) {
	s.change("a", func(m *Machine) {
		m.Claim.StatusConditions().Set(status.Condition{Type: apis.ConditionTypeDisruptionBlocked, Status: blocked, Reason: string(reason), Message: message})
	})
}

func (s *story) eligible() {
	s.answer(metav1.ConditionFalse, apis.ReasonEligible, "Nothing keeps the node.")
}

func (s *story) blocked(reason apis.Reason, message string) {
	s.answer(metav1.ConditionTrue, reason, message)
}

// drain deletes a, on which the pod web runs.
func (s *story) drain() { s.pod("web", "a"); s.delete("a") }

func (s *story) reach(stage string) { s.change("a", Condition(stage)) }

var _ = Describe("Of a node's DisruptionBlocked condition, the checker", func() {
	DescribeTable("catches after two minutes under a leader",
		func(fault soak.Fault, tell func(*story)) {
			allows(plain, func(s *story) { tell(s); s.pass(inTime) })
			allows(plain, func(s *story) { tell(s); s.outage(tooLong) })
			catches(fault, plain, func(s *story) { tell(s); s.pass(overdue) })
			catches(fault, plain, func(s *story) { tell(s); s.pass(inTime); s.outage(tooLong); s.pass(overdue - inTime) })
		},
		Entry("an Eligible node that stays", soak.EligibleStays, (*story).eligible),
		Entry("an Eligible node that stays after another has gone", soak.EligibleStays, func(s *story) { s.eligible(); s.pass(inTime); s.remove("b") }),
		Entry("a drain without a condition", soak.DrainUnexplained, (*story).drain),
		Entry("a drain that is still Eligible", soak.DrainUnexplained, func(s *story) { s.eligible(); s.drain() }),
		Entry("a drain whose condition names the pod, but is False", soak.DrainUnexplained, func(s *story) {
			s.drain()
			s.answer(metav1.ConditionFalse, apis.ReasonDisrupting, "Waits for default/web.")
		}),
		Entry("a drain that names another pod", soak.DrainUnexplained, func(s *story) { s.drain(); s.blocked(apis.ReasonDrainStuck, "Waits for default/web-2.") }),
		Entry("a drain that names a job that has ended", soak.DrainUnexplained, func(s *story) {
			s.job()
			s.drain()
			s.blocked(apis.ReasonAwaitingCompletion, "Waits for default/job.")
			s.job(Finished)
		}),
		Entry("a drained node with an answer from before the delete", soak.DrainUnexplained, func(s *story) {
			s.blocked(apis.ReasonNodeGroupMinSizeReached, "The pool needs the node.")
			s.drain()
			s.reach(v1.ConditionTypeDrained)
		}),
		Entry("a drain whose answer is taken back", soak.DrainUnexplained, func(s *story) {
			s.drain()
			s.blocked(apis.ReasonDrainStuck, "Waits for default/web.")
			s.pass(tooLong)
			s.answer(metav1.ConditionFalse, apis.ReasonDisrupting, "The node is being removed.")
		}),
	)

	DescribeTable("starts the two minutes again",
		func(begin, then func(*story)) {
			allows(plain, func(s *story) { begin(s); s.pass(inTime); then(s); s.pass(inTime) })
		},
		Entry("when another node goes between two renewals of the Lease", (*story).eligible, func(s *story) { s.remove("b") }),
		Entry("when an Eligible node was blocked for a while", (*story).eligible, func(s *story) {
			s.blocked(apis.ReasonNominated, "A pod is headed there.")
			s.pass(15 * time.Second)
			s.eligible()
		}),
		Entry("when a pod is evicted", (*story).drain, func(s *story) { s.pod("web", "a", evicted) }),
		Entry("when a pod ends", (*story).drain, func(s *story) { s.pod("web", "a", Finished) }),
		Entry("when termination reaches its next stage",
			func(s *story) { s.delete("a"); s.reach(v1.ConditionTypeDrained) }, func(s *story) { s.reach(v1.ConditionTypeVolumesDetached) }),
		Entry("when the Node goes", func(s *story) { s.delete("a") }, func(s *story) { s.write(s.machines["a"].Node, true) }),
	)

	DescribeTable("allows for good",
		func(tell func(*story)) { allows(plain, func(s *story) { tell(s); s.pass(tooLong) }) },
		Entry("an Eligible node while another is being removed", func(s *story) { s.eligible(); s.choose("b", drifted) }),
		Entry("an Eligible node that has gone", func(s *story) { s.eligible(); s.remove("a") }),
		Entry("a blocked node", func(s *story) { s.blocked(apis.ReasonNotEmpty, "The node is in use.") }),
		Entry("a drain that names its job", func(s *story) { s.job(); s.drain(); s.blocked(apis.ReasonAwaitingCompletion, "Waits for default/job.") }),
		Entry("a drain that names a PodDisruptionBudget and its pod", func(s *story) {
			s.drain()
			s.blocked(apis.ReasonPodDisruptionBudget, "PodDisruptionBudget default/strict allows no disruption of default/api, default/web and 2 more.")
		}),
		Entry("a drained node that is stuck, with a pod that core passes over", func(s *story) {
			s.drain()
			s.reach(v1.ConditionTypeDrained)
			s.blocked(apis.ReasonDrainStuck, "Waits for the instance to terminate.")
		}),
	)

	It("counts a stuck drain once, when it has stood still for long enough to be judged", func() {
		stuckFor := func(length time.Duration) soak.Report {
			return check(plain, func(s *story) {
				s.drain()
				s.pass(time.Minute)
				s.blocked(apis.ReasonDrainStuck, "Waits for default/web.")
				s.pass(length - time.Minute)
			})
		}
		Expect(stuckFor(inTime).Seen).NotTo(HaveKey(soak.DrainStalled))
		Expect(stuckFor(overdue).Seen).To(HaveKeyWithValue(soak.DrainStalled, 1))
		Expect(stuckFor(tooLong).Violations).To(BeEmpty())
	})

	It("lists a node as Eligible until its removal begins", func() {
		Expect(check(plain, (*story).eligible).Eligible).To(ConsistOf("a"))
		Expect(check(plain, func(s *story) { s.eligible(); s.choose("a", empty) }).Eligible).To(BeEmpty())
	})
})
