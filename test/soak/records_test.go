package soak_test

import (
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/soak"
)

func newRecord(name, machines, cause string, phase v1alpha1.Phase) *v1alpha1.NodeRemoval {
	record := &v1alpha1.NodeRemoval{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1alpha1.NodeRemovalSpec{NodePool: "pool", Cause: cause},
		Status:     v1alpha1.NodeRemovalStatus{Phase: phase},
	}
	for machine := range strings.SplitSeq(machines, "") {
		record.Spec.Nodes = append(record.Spec.Nodes, v1alpha1.Node{NodeClaim: machine, UID: types.UID(machine)})
	}
	return record
}

// record writes the record that has the machines' names as its own.
func (s *story) record(machines, cause string, phase v1alpha1.Phase) {
	s.write(newRecord(machines, machines, cause, phase), false)
}

// recordAs has the machines go, and then gives their record that cause.
func (s *story) recordAs(machines, cause string) {
	s.vanish(machines)
	s.record(machines, cause, v1alpha1.PhaseRemoved)
}

// carryTurn writes a record that does nothing else.
func (s *story) carryTurn() {
	record := newRecord("turn", "", "Drifted", v1alpha1.PhaseWaiting)
	record.Status.Turn = &v1alpha1.Turn{Size: 1}
	s.write(record, false)
}

func expiring(m *Machine) {
	m.Claim.CreationTimestamp, m.Claim.Spec.ExpireAfter = metav1.NewTime(Now.Add(-time.Hour)), v1.MustParseNillableDuration("1m")
}

var _ = Describe("Of the records, the checker", func() {
	DescribeTable("takes the true cause and no other, for",
		func(pool PoolOption, machines string, begin func(*story), right ...string) {
			for _, cause := range []string{"ScaledDown", "Drifted", "Aged", "Requested", "Empty", "Underutilized", "Expired", "Unhealthy", "Deleted"} {
				violations := check(pool, func(s *story) { begin(s); s.recordAs(machines, cause) }).Violations
				if slices.Contains(right, cause) {
					Expect(violations).To(BeEmpty(), cause)
				} else {
					Expect(violations).To(ConsistOf(HaveField("Fault", soak.WrongCause)), cause)
				}
			}
		},
		Entry("a scale-down", Replicas(3), "a", func(*story) {}, "ScaledDown"),
		Entry("a remove", Replicas(4), "a", func(s *story) { s.name("a") }, "ScaledDown"),
		Entry("a scale-down of a drifted node", Replicas(3), "a", func(s *story) { s.change("a", Drifted) }, "ScaledDown"),
		Entry("emptiness", plain, "a", func(s *story) { s.change("a", Drifted); s.choose("a", empty) }, "Empty"),
		Entry("consolidation", plain, "a", func(s *story) { s.choose("a", underused) }, "Underutilized"),
		Entry("drift", plain, "a", func(s *story) { s.change("a", Drifted); s.choose("a", drifted) }, "Drifted"),
		Entry("static drift", Replicas(4), "a", func(s *story) { s.change("a", Drifted); s.choose("a", drifted) }, "Drifted"),
		Entry("age", plain, "a", func(s *story) { s.change("a", due(apis.DriftReasonReplaceAfter)); s.choose("a", drifted) }, "Aged"),
		Entry("a group of which one member was requested", PoolOption(ByRack), "ab", func(s *story) {
			s.change("ab", Rack("x"))
			s.change("b", due(apis.DriftReasonReplaceRequested))
			s.choose("ab", drifted)
			s.commit("ab")
		}, "Requested"),
		Entry("drift, long after a request was taken back", plain, "a", func(s *story) {
			s.change("a", due(apis.DriftReasonReplaceRequested))
			s.change("a", func(m *Machine) { _ = m.Claim.StatusConditions().Clear(v1.ConditionTypeDrifted) })
			s.pass(time.Minute)
			s.change("a", Drifted)
			s.choose("a", drifted)
		}, "Drifted"),
		Entry("expiry", Replicas(4), "a", func(s *story) { s.change("a", expiring) }, "Expired"),
		Entry("a user's delete", Replicas(4), "a", func(s *story) { s.lose("a") }, "Deleted"),
		Entry("a user's delete of a closed node", plain, "a", func(s *story) { s.change("a", Drifted, closed); s.lose("a") }, "Deleted"),
		Entry("a deleted pool", plain, "a", func(s *story) { s.write(s.pool, true) }, "Deleted"),
		Entry("a user's delete that races with emptiness", plain, "a", func(s *story) { s.choose("a", empty); s.lose("a") }, "Deleted", "Empty"),
		Entry("a user's delete that races with a scale-down", Replicas(3), "a", func(s *story) { s.lose("a") }, "Deleted", "ScaledDown"),
	)

	DescribeTable("catches", catches,
		Entry("a second record", soak.RecordRepeated, Replicas(3), func(s *story) {
			s.remove("a")
			s.write(newRecord("again", "a", "ScaledDown", v1alpha1.PhaseRemoved), false)
		}),
		Entry("a record of a node that stays", soak.RecordFalse, plain, func(s *story) { s.record("a", "Empty", v1alpha1.PhaseRemoved) }),
		Entry("a record that ends before the drain", soak.RecordFalse, Replicas(3), func(s *story) {
			s.delete("a")
			s.record("a", "ScaledDown", v1alpha1.PhaseRemoved)
		}),
		Entry("a node that goes without a record", soak.RecordMissing, Replicas(3), func(s *story) { s.vanish("a"); s.pass(overdue) }),
		Entry("one whose record says that it stayed", soak.RecordMissing, Replicas(3), func(s *story) {
			s.vanish("a")
			s.record("a", "ScaledDown", v1alpha1.PhaseGivenUp)
			s.pass(overdue)
		}),
		Entry("a cause that is changed afterwards", soak.WrongCause, Replicas(3), func(s *story) {
			s.remove("a")
			s.record("a", "Deleted", v1alpha1.PhaseRemoved)
		}),
		Entry("a group whose record does not bind the next controller", soak.GroupSplit, atomic, func(s *story) {
			s.record("abcd", "Empty", v1alpha1.PhaseCommitted)
			s.lose("cd")
			s.delete("ab")
		}),
	)

	DescribeTable("finds left over", findsLeftOver,
		Entry("a node without a record", soak.RecordMissing, Replicas(3), func(s *story) { s.vanish("a") }),
		Entry("a record that is deleted", soak.RecordMissing, Replicas(3), func(s *story) {
			s.remove("a")
			s.write(newRecord("a", "a", "ScaledDown", v1alpha1.PhaseRemoved), true)
		}),
		Entry("a record that outlasts its node", soak.RecordUnfinished, Replicas(3), func(s *story) {
			s.record("a", "ScaledDown", v1alpha1.PhaseCommitted)
			s.vanish("a")
		}),
		Entry("a record that waits for an open node", soak.RecordUnfinished, plain, func(s *story) { s.record("a", "Drifted", v1alpha1.PhaseWaiting) }),
	)

	DescribeTable("finds nothing amiss in",
		func(tell func(*story)) {
			Expect(check(Replicas(3), tell)).To(And(HaveField("Violations", BeEmpty()), HaveField("Leftovers", BeEmpty())))
		},
		Entry("a try that was given up before the removal", func(s *story) {
			s.write(newRecord("first", "a", "Drifted", v1alpha1.PhaseGivenUp), false)
			s.remove("a")
		}),
		Entry("a record that comes after an outage", func(s *story) {
			s.vanish("a")
			s.outage(tooLong)
			s.record("a", "ScaledDown", v1alpha1.PhaseRemoved)
		}),
		Entry("a record that is written twice", func(s *story) { s.remove("a"); s.record("a", "ScaledDown", v1alpha1.PhaseRemoved) }),
		Entry("a record that only carries a turn", func(s *story) { s.remove("a"); s.carryTurn() }),
	)

	It("counts a closed Node that loses its annotation, and not one that is reopened", func() {
		losing := func(after MachineOption) map[soak.Activity]int {
			return check(plain, func(s *story) {
				s.change("a", closed, OnNode(marks.ClosedAnnotationKey, "{}"))
				s.change("a", after, func(m *Machine) { m.Node.Annotations = nil })
			}).Seen
		}
		Expect(losing(closed)).To(HaveKey(soak.ClosureWiped))
		Expect(losing(reopened)).NotTo(HaveKey(soak.ClosureWiped))
	})
})
