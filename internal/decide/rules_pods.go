package decide

import (
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// The rules here are about pods. They are reported whichever way the node might go.

const (
	removePodAnnotation WayOut = "Wait for the pod. Removing its annotation frees the node, and lets the pod be evicted even in the middle of its work."
	waitForJobs         WayOut = "Wait for the pods to end. Deleting them frees the node sooner, and loses their work."
)

// startsDespitePods reports whether the method begins a removal that protected pods and PodDisruptionBudgets will then
// hold up. A static pool always reaches its replicas, and core's drift relies on a terminationGracePeriod to end the drain.
// Age and requests do not, since the end of that period kills the pods.
func (s subject) startsDespitePods() bool { return s.method.Insists(s.Node) }

// Insists reports whether the method removes the node whatever its pods ask for.
func (m Method) Insists(n *inventory.Node) bool {
	reallyDrifted := m.is(byAnyDrift) && n.DueWithGroup() == inventory.NotDue
	return m == ByScaleDown || reallyDrifted && n.Claim.Spec.TerminationGracePeriod != nil
}

// heedsProtection is true for a node that "remove" has named. The command refuses a protected node, so protection that
// comes later counts too. No other node may go in its place, so it waits.
func (s subject) heedsProtection() bool { return s.method == ByScaleDown && s.Named }

func doNotDisruptPods(s subject) []Blocker {
	protections := lo.Filter(s.Protections, func(p inventory.Protection, _ int) bool {
		// A drain passes over these.
		return s.method != byDrain || p.Completing || !podutils.ToleratesDisruptedNoScheduleTaint(p.Pod) && !podutils.IsOwnedByNode(p.Pod)
	})
	if len(protections) == 0 {
		return nil
	}
	passed := s.startsDespitePods() && !s.heedsProtection()
	byKey := lo.GroupBy(protections, func(p inventory.Protection) string { return p.Key })
	return lo.Map(slices.Sorted(maps.Keys(byKey)), func(key string, _ int) Blocker {
		pods := podObjects(lo.Map(byKey[key], func(p inventory.Protection, _ int) *corev1.Pod { return p.Pod }))
		b := Blocker{
			Reason: apis.ReasonDoNotDisruptPod, Brief: firstOf(pods), Objects: pods, WayOut: removePodAnnotation, Advisory: passed,
			Lasting:  !passed && slices.ContainsFunc(byKey[key], func(p inventory.Protection) bool { return !p.Completing }),
			Sentence: []Clause{say("%s protects ", key).naming(pods)},
		}
		if ends := lo.Map(byKey[key], func(p inventory.Protection, _ int) time.Time { return p.Until }); !slices.ContainsFunc(ends, time.Time.IsZero) {
			b.Until = lo.Latest(ends...)
		}
		return s.withDeadline(b)
	})
}

func awaitingCompletion(s subject) []Blocker {
	if !s.Waiting() {
		return nil
	}
	state := string(s.WaitState())
	pods := podObjects(s.Awaited)
	b := s.withDeadline(Blocker{
		Reason: apis.ReasonAwaitingCompletion, Brief: state + "; " + firstOf(pods), Objects: pods, Until: s.Deadline,
		WayOut: waitForJobs, Routine: true,
		Sentence: []Clause{say("The node is %s, and waits for the completion of ", state).naming(pods)},
	})
	return []Blocker{b}
}

// withDeadline says when a pod stops holding the node: by its own time, or by that of a drain that will not wait longer.
func (s subject) withDeadline(b Blocker) Blocker {
	if forced := s.DrainDeadline(); !forced.IsZero() && s.Deleting && (b.Until.IsZero() || forced.Before(b.Until)) {
		b.Until = forced
	}
	if !b.Until.IsZero() {
		b.Sentence = append(b.Sentence, say(" until %s", words.Time(b.Until)))
	}
	return b
}
