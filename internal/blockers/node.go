package blockers

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// The rules here are about the node itself and its group.

func disabled(s subject) []Blocker {
	key, object := s.DisabledBy, nodeObject(s.Node)
	// Only a static pool's order reads the annotation on a NodeClaim.
	if key == "" && s.way&byCore == 0 && s.DoNotDisrupt() {
		key, object = v1.DoNotDisruptAnnotationKey, Object{Kind: "NodeClaim", Object: s.Claim}
	}
	if key == "" {
		return nil
	}
	return []Blocker{{
		Reason: apis.ReasonScaleDownDisabledAnnotation, Brief: key, Objects: []Object{object},
		clauses: []clause{say("The %s has the annotation %s", object.Kind, key)},
	}}
}

func notInitialized(s subject) []Blocker {
	var state string
	switch {
	case inventory.IsTrue(s.Claim, v1.ConditionTypeRebooting):
		state = "is rebooting"
	case !s.Launched:
		state = "has not launched"
	case s.Node.Node == nil:
		state = "has not joined the cluster"
	case !s.Initialized:
		state = "is not initialized"
	default:
		return nil
	}
	return []Blocker{{Reason: apis.ReasonNotInitialized, Brief: state, Objects: []Object{nodeObject(s.Node)}, clauses: []clause{say("The node %s", state)}}}
}

func withinToleration(n *inventory.Node, known NodeInsight) []Blocker {
	if known.Unhealthy == "" {
		return nil
	}
	return []Blocker{{
		Reason: apis.ReasonNotUnreadyLongEnough, Brief: string(known.Unhealthy), Objects: []Object{nodeObject(n)}, Until: known.RepairAt,
		clauses: []clause{say("The node's condition %s is unhealthy, which repair tolerates until %s", known.Unhealthy, stamp(known.RepairAt))},
	}}
}

func nominated(s subject) []Blocker {
	if s.way == byPolicy && s.RoomWantedBy != nil && !s.keptByPolicy() {
		pods := podObjects([]*corev1.Pod{s.RoomWantedBy})
		return []Blocker{{
			Reason: apis.ReasonNominated, Brief: "could hold pending " + list(pods, 1), Objects: pods,
			clauses: []clause{say("The node has only skip-reschedule pods, but their room could hold the pending pod ").naming(pods)},
		}}
	}
	if !s.insight.Nodes[s.Claim.UID].Nominated {
		return nil
	}
	return []Blocker{{Reason: apis.ReasonNominated, Brief: "a pod is headed there", clauses: []clause{say("A pending pod is headed for the node")}}}
}

// consolidateAfter keeps the time out of its message, which would otherwise be rewritten for each pod that comes or goes.
func consolidateAfter(s subject) []Blocker {
	if !s.Initialized || s.keptByPolicy() || inventory.IsTrue(s.Claim, v1.ConditionTypeConsolidatable) {
		return nil
	}
	after, since := *s.Pool.Spec.Disruption.ConsolidateAfter.Duration, s.Claim.Status.LastPodEventTime.Time
	if initialized := inventory.Condition(s.Claim, v1.ConditionTypeInitialized); since.IsZero() && initialized != nil {
		since = initialized.LastTransitionTime.Time
	}
	return []Blocker{{
		Reason: apis.ReasonNotUnneededLongEnough, Brief: "consolidateAfter " + after.String(), Objects: poolObjects(s.Pool), Until: since.Add(after),
		clauses: []clause{say("consolidateAfter, %s, has not passed since a pod last came or went", after)},
	}}
}

func (s subject) verdict() Verdict {
	known := s.insight.Nodes[s.Claim.UID]
	switch s.unit.reason {
	case v1.DisruptionReasonDrifted:
		return known.Drift
	case v1.DisruptionReasonUnderutilized:
		return known.Consolidation
	default:
		return Verdict{}
	}
}

func verdict(s subject) []Blocker {
	v := s.verdict()
	// Core simulates only what nothing else holds, so any other node's verdict is an old one.
	if !v.keeps() || s.way == byPolicy && s.keptByPolicy() || s.heldAlone() || len(s.blockedMembers()) > 0 {
		return nil
	}
	b := Blocker{Reason: v.Reason, Brief: v.Detail, clauses: []clause{say("%s", v.Detail)}}
	if v.Reason == apis.ReasonNoPlaceToMovePods {
		b.Objects = podObjects(lo.Map(v.Pods, func(name types.NamespacedName, _ int) *corev1.Pod { return s.podNamed(name) }))
		b.Brief, b.clauses = words.Count(v.Unplaced, "pod"), []clause{say("There is no other place for %s", words.Count(v.Unplaced, "pod"))}
		if len(b.Objects) > 0 {
			b.Brief, b.clauses = list(b.Objects, 1), []clause{say("There is no other place for ").naming(b.Objects)}
		}
	}
	return []Blocker{b}
}

// podNamed may have to make the pod up: the simulation also moves the pods of other nodes.
func (s subject) podNamed(name types.NamespacedName) *corev1.Pod {
	return lo.FindOrElse(s.Movable, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}},
		func(pod *corev1.Pod) bool { return pod.Namespace == name.Namespace && pod.Name == name.Name })
}

// heldAlone reports whether the node could not go this way even without a group, whatever the limits and the simulation.
func (s subject) heldAlone() bool {
	if s.Leaving() || s.Waiting() {
		return true
	}
	if s.way == byScaleDown {
		return false
	}
	byPods := len(s.Protections)+len(s.heldByPDBs()) > 0 && (s.way != byDrift || s.Claim.Spec.TerminationGracePeriod == nil)
	return byPods || len(slices.Concat(disabled(s), notInitialized(s), nominated(s))) > 0 ||
		s.way == byPolicy && len(slices.Concat(policy(s), consolidateAfter(s))) > 0
}

func (s subject) blockedMembers() []Object {
	if s.unit.blocked == nil && len(s.unit.members) > 1 {
		s.unit.blocked = nodeObjects(lo.Filter(s.unit.members, func(member *inventory.Node, _ int) bool {
			s.Node = member
			return s.heldAlone()
		}))
	}
	return s.unit.blocked
}

func fellowsBlocked(s subject) []Blocker {
	if s.way == byPolicy && s.keptByPool() {
		return nil
	}
	others := s.blockedMembers()
	if len(others) > 0 && s.heldAlone() {
		others = lo.Reject(others, func(o Object, _ int) bool { return o.GetName() == s.Name() })
	}
	if len(others) == 0 {
		return nil
	}
	return []Blocker{{
		Reason: apis.ReasonAtomicScaleDownFailed, Brief: "waits for " + list(others, 1), Objects: others,
		clauses: []clause{say("Group %s goes only as a whole, and something keeps ", s.Group.Name).naming(others)},
	}}
}

func groupTooLarge(s subject) []Blocker {
	size := len(s.unit.members)
	// A group that its pool has no wish to give up is not held by its size.
	if size == 1 || s.way == byPolicy && s.keptByPool() || s.way == byReplicas && s.pools[s.Pool].short < size {
		return nil
	}
	var limits []string
	if s.way&byCore != 0 && s.budget().ExceededBy(size) {
		limits = append(limits, fmt.Sprintf("the %s budget of NodePool %s, %d", s.unit.reason, s.Pool.Name, s.budget().Allowed))
	}
	if s.Pool.ExceedsCap(size) {
		limits = append(limits, fmt.Sprintf("--max-scale-down-parallelism, %d", s.inv.Cap))
	}
	return lo.Map(limits, func(limit string, _ int) Blocker {
		return Blocker{
			Reason: apis.ReasonGroupTooLarge, Brief: fmt.Sprintf("%d nodes exceed %s", size, limit), Objects: poolObjects(s.Pool),
			clauses: []clause{say("Group %s has %d nodes; raise %s, to at least that", s.Group.Name, size, limit)},
		}
	})
}
