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
	endLeftovers        WayOut = "If the containers that still run do no work, delete the pod. A Job may then run it again. As native sidecars, which are initContainers with restartPolicy: Always, they would end with the work."
)

// startsDespitePods reports whether the method begins a removal that protected pods and PodDisruptionBudgets will then
// hold up. A static pool always reaches its replicas, and core's drift relies on a terminationGracePeriod to end the drain.
// Age and requests do not, since the end of that period kills the pods.
func (s subject) startsDespitePods() bool { return s.method.Insists(s.Node) }

// Insists reports whether the method removes the node whatever its pods ask for.
func (m Method) Insists(n *inventory.Node) bool {
	reallyDrifted := m.is(byAnyDrift) && n.DueWithGroup() == inventory.NotDue && !n.ReplaceNow()
	return m == ByScaleDown || reallyDrifted && n.Claim.Spec.TerminationGracePeriod != nil
}

// heedsProtection is true for a node that "remove" has named or its key has marked. No other node may go in its place,
// so the pool waits for it.
func (s subject) heedsProtection() bool { return s.method == ByScaleDown && s.SingledOut() }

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

// awaitingCompletion has one blocker for the pods that share a time and a way out, so that both are true of each pod.
func awaitingCompletion(s subject) []Blocker {
	if !s.Waiting() {
		return nil
	}
	type wait struct {
		until     int64
		leftovers bool
	}
	alike := lo.PartitionBy(podObjects(s.Awaited), func(o Object) wait {
		pod, _ := o.Object.(*corev1.Pod)
		return wait{until: s.awaitedUntil(pod).Unix(), leftovers: len(inventory.LeftoversOf(pod).Running) > 0}
	})
	return lo.Map(alike, func(pods []Object, _ int) Blocker { return s.waitFor(pods) })
}

// awaitedUntil gives no time on a node that is neither closed nor deleted. Its message says when it expires.
func (s subject) awaitedUntil(pod *corev1.Pod) time.Time {
	if s.TaintMode != inventory.Closed && !s.Deleting {
		return time.Time{}
	}
	return s.SignalAt(pod)
}

func (s subject) waitFor(pods []Object) Blocker {
	state := string(s.WaitState())
	first, _ := pods[0].Object.(*corev1.Pod)
	b := s.withDeadline(Blocker{
		Reason: apis.ReasonAwaitingCompletion, Brief: state + "; " + firstOf(pods), Objects: pods, Until: s.awaitedUntil(first),
		WayOut: waitForJobs, Routine: true,
		Sentence: []Clause{say("The node is %s, and waits for the completion of ", state).naming(pods)},
	})
	if !s.PausedAt.IsZero() && s.DeadlineOf(first).IsZero() {
		b.Sentence = append(b.Sentence, say(". The clock of max-completion-wait stands still for a pause"))
	}
	left := inventory.LeftoversOf(first)
	if len(left.Running) == 0 {
		return b
	}
	running := words.Some(left.Running, 3)
	b.Brief, b.WayOut = b.Brief+"; "+running+" still running", endLeftovers
	b.Sentence = append(b.Sentence, say(". Containers of %s that still run: %s", pods[0], running))
	if len(left.Ended) > 0 {
		b.Sentence = append(b.Sentence, say("; that have ended: %s", words.Some(left.Ended, 3)))
	}
	if len(left.Failing) > 0 {
		b.Sentence = append(b.Sentence, say("; that cannot start: %s", words.Some(left.Failing, 3)))
	}
	return b
}

// withDeadline says when a blocker ends: by its own time, or by that of a drain that will not wait longer. For pods that
// is when the first of them is told to stop, which is its own grace period before the end of the drain.
func (s subject) withDeadline(b Blocker) Blocker {
	if s.Deleting {
		b.Until = inventory.Sooner(b.Until, s.DrainDeadline())
		for _, o := range b.Objects {
			if pod, isPod := o.Object.(*corev1.Pod); isPod && pod.Spec.NodeName == s.Name() {
				b.Until = inventory.Sooner(b.Until, inventory.ForcedAt(s.Claim, pod))
			}
		}
	}
	if !b.Until.IsZero() {
		b.Sentence = append(b.Sentence, say(" until %s", words.Time(b.Until)))
	}
	return b
}
