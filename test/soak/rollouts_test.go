package soak_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/soak"
)

var (
	byZone  = Key(apis.RolloutDomainLabelAnnotationKey, corev1.LabelTopologyZone)
	pausing = Key(apis.RolloutPauseAnnotationKey, "1m")
	named   = OnNode(apis.ReplaceAnnotationKey, "true")
)

// due gives the machine core's Drifted condition with a reason.
func due(reason string) MachineOption {
	return func(m *Machine) {
		Drifted(m)
		m.Claim.Status.Conditions[len(m.Claim.Status.Conditions)-1].Reason = reason
	}
}

// inTwoZones has a and b in one zone and c and d in another, and all four drifted.
func inTwoZones(tell func(*story)) func(*story) {
	return func(s *story) {
		s.change("cd", Zone(ZoneB))
		s.change("abcd", Drifted)
		tell(s)
	}
}

func (s *story) replace(names string) { s.choose(names, drifted); s.remove(names) }

var _ = Describe("Of rollouts, the checker", func() {
	DescribeTable("lets one domain be in flight and not two, in static and dynamic pools",
		func(cause MachineOption) {
			replacing := func(names string) func(*story) {
				return func(s *story) { s.change("cd", Zone(ZoneB)); s.change("abcd", cause); s.choose(names, drifted) }
			}
			for _, pool := range []PoolOption{byZone, all(byZone, Replicas(4))} {
				allows(pool, replacing("ab"))
				catches(soak.DomainsOverlap, pool, replacing("ac"))
			}
		},
		Entry("for drift", MachineOption(Drifted)),
		Entry("for age", due(apis.DriftReasonReplaceAfter)),
		Entry("for requests", due(apis.DriftReasonReplaceRequested)),
	)

	DescribeTable("catches", catches,
		Entry("a domain that begins before the last NodeClaim of another is gone", soak.DomainsOverlap, byZone, inTwoZones(func(s *story) {
			s.choose("a", drifted)
			s.change("a", Deleting, Condition(v1.ConditionTypeInstanceTerminating))
			s.write(s.machines["a"].Node, true)
			s.choose("c", drifted)
		})),
		Entry("a domain that a new leader begins beside the last one's drain", soak.DomainsOverlap, byZone, inTwoZones(func(s *story) {
			s.choose("a", drifted)
			s.delete("a")
			s.outage(time.Minute)
			s.choose("c", drifted)
		})),
		Entry("a node without the label beside one with it", soak.DomainsOverlap, byZone, func(s *story) { s.change("b", Zone("")); s.choose("ab", drifted) }),
		Entry("a node beside a group that spans domains", soak.DomainsOverlap, all(byZone, ByRack), inTwoZones(func(s *story) {
			s.change("ac", Rack("x"))
			s.choose("acb", drifted)
		})),
		Entry("a node that stays closed in another domain's turn", soak.DomainsOverlap, byZone, inTwoZones(func(s *story) {
			s.change("c", closed)
			s.choose("a", drifted)
			s.pass(time.Minute)
		})),
		Entry("a domain that begins in the pause", soak.PauseCutShort, all(byZone, pausing), inTwoZones(func(s *story) {
			s.replace("ab")
			s.pass(40 * time.Second)
			s.choose("c", drifted)
		})),
		Entry("a pause that a new leader forgets", soak.PauseCutShort, all(byZone, pausing), inTwoZones(func(s *story) {
			s.replace("ab")
			s.outage(20 * time.Second)
			s.choose("c", drifted)
		})),
		Entry("a batch that begins in the pause", soak.PauseCutShort, all(Budget("2"), pausing), func(s *story) { s.replace("a"); s.replace("b"); s.replace("c") }),
		Entry("a wait for a turn that nobody has", soak.TurnNeverComes, byZone, func(s *story) { s.blocked(apis.ReasonAwaitingRolloutTurn, ""); s.pass(overdue) }),
		Entry("a wait behind a stuck node that is not there", soak.TurnNeverComes, byZone, func(s *story) { s.blocked(apis.ReasonRolloutStuck, ""); s.pass(overdue) }),
		Entry("a pause that does not end", soak.TurnNeverComes, pausing, func(s *story) { s.blocked(apis.ReasonRolloutPaused, ""); s.pass(time.Minute + overdue) }),
		Entry("a node that says Eligible through a pause", soak.EligibleStays, Key(apis.RolloutPauseAnnotationKey, "1h"), func(s *story) {
			s.replace("b")
			s.eligible()
			s.pass(overdue)
		}),
	)

	DescribeTable("allows", allows,
		Entry("two zones at once without the key", plain, inTwoZones(func(s *story) { s.choose("ac", drifted) })),
		Entry("one domain after the other", byZone, inTwoZones(func(s *story) { s.replace("ab"); s.replace("cd") })),
		Entry("a domain after another's replacement was given up", byZone, inTwoZones(func(s *story) { s.choose("a", drifted); s.unchoose("a"); s.choose("c", drifted) })),
		Entry("other removals in another domain", byZone, inTwoZones(func(s *story) { s.choose("c", empty); s.lose("d"); s.delete("d"); s.choose("a", drifted) })),
		Entry("a group that spans domains by itself", all(byZone, ByRack), inTwoZones(func(s *story) { s.change("ac", Rack("x")); s.choose("ac", drifted) })),
		Entry("a node to stay closed in its own domain's turn", byZone, inTwoZones(func(s *story) { s.change("b", closed); s.choose("a", drifted); s.pass(time.Minute) })),
		Entry("no pause within a domain", all(byZone, pausing), inTwoZones(func(s *story) { s.replace("a"); s.replace("b") })),
		Entry("a pause to be taken away", all(byZone, pausing), inTwoZones(func(s *story) {
			s.replace("ab")
			s.edit(Key(apis.RolloutPauseAnnotationKey, ""))
			s.choose("c", drifted)
		})),
		Entry("batches with a pause between them", all(Budget("2"), pausing), func(s *story) {
			s.replace("a")
			s.replace("b")
			s.pass(time.Minute)
			s.replace("c")
			s.replace("d")
		}),
		Entry("a long wait behind an old node", byZone, func(s *story) { s.change("b", Drifted); s.blocked(apis.ReasonRolloutStuck, ""); s.pass(tooLong) }),
		Entry("a wait as long as the pause", Key(apis.RolloutPauseAnnotationKey, "3m"), func(s *story) { s.blocked(apis.ReasonRolloutPaused, ""); s.pass(3 * time.Minute) }),
	)

	DescribeTable("names what is left",
		func(tell func(*story), left ...string) { Expect(check(plain, tell).Unreplaced).To(ConsistOf(left)) },
		Entry("a drifted node", func(s *story) { s.change("ab", Drifted); s.replace("b") }, "a"),
		Entry("a request that was not noticed", func(s *story) { s.change("a", named); s.change("b", OnClaim(apis.ReplaceAnnotationKey, "true")) }, "a", "b"),
		Entry("a node that says it waits", func(s *story) { s.answer(metav1.ConditionTrue, apis.ReasonRolloutPaused, "") }, "a"),
		Entry("a record", (*story).carryTurn, "pool"),
	)

	DescribeTable("counts an activity, and not what looks like it",
		func(activity soak.Activity, pool PoolOption, does, doesNot func(*story)) {
			Expect(check(pool, does).Seen).To(SatisfyAll(HaveKey(activity.InDynamicPool()), Not(HaveKey(activity.InStaticPool()))))
			Expect(check(all(pool, Replicas(4)), does).Seen).To(HaveKey(activity.InStaticPool()))
			Expect(check(pool, doesNot).Seen).NotTo(HaveKey(activity.InDynamicPool()))
		},
		Entry("age", soak.Aged, plain,
			func(s *story) { s.change("a", due(apis.DriftReasonReplaceAfter)); s.replace("a") },
			func(s *story) { s.change("a", Drifted); s.replace("a") }),
		Entry("a request", soak.Requested, plain,
			func(s *story) { s.change("a", due(apis.DriftReasonReplaceRequested)); s.replace("a") },
			func(s *story) {
				s.change("a", due(apis.DriftReasonReplaceRequested))
				s.choose("a", empty)
				s.remove("a")
			}),
		Entry("a request taken back", soak.TakenBack, plain,
			func(s *story) {
				s.change("a", due(apis.DriftReasonReplaceRequested))
				s.choose("a", drifted)
				s.unchoose("a")
			},
			func(s *story) {
				s.change("a", named, due(apis.DriftReasonReplaceRequested))
				s.choose("a", drifted)
				s.unchoose("a")
			}),
		Entry("a turn", soak.TurnTaken, byZone,
			inTwoZones(func(s *story) { s.replace("a") }),
			func(s *story) { s.change("abcd", Drifted); s.replace("a") }),
		Entry("a pause", soak.PauseKept, all(byZone, pausing),
			inTwoZones(func(s *story) { s.replace("ab"); s.pass(time.Minute); s.replace("c") }),
			inTwoZones(func(s *story) { s.replace("a"); s.pass(time.Minute); s.replace("b") })),
		Entry("a busy PDB", soak.PastBusyPDB, Key(apis.DrainPastBusyPDBsAnnotationKey, "5m"),
			guarded(func(s *story) { s.choose("a", drifted) }),
			guarded(func(s *story) { s.pdb(allowing); s.choose("a", drifted) })),
		Entry("a PDB that opens on drain", soak.PastOpensOnDrain, plain,
			guarded(func(s *story) { s.pdb(opensOnDrain); s.choose("a", drifted) }),
			guarded(func(s *story) { s.pdb(opensOnDrain); s.choose("d", drifted) })),
	)

	It("counts drift as parallel only while a replacement boots", func() {
		second := func(initialized string) func(*story) {
			return func(s *story) {
				s.choose("a", drifted)
				s.add("e", Labeled(v1.NodeInitializedLabelKey, initialized))
				s.choose("b", drifted)
			}
		}
		Expect(check(plain, second("")).Seen).To(HaveKey(soak.ParallelDrift))
		Expect(check(plain, second("true")).Seen).NotTo(HaveKey(soak.ParallelDrift))
	})
})
