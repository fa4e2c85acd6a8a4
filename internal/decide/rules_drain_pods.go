package decide

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// This is the part of drainStuck that is about the pods which a drain waits for.

const (
	allowEviction   WayOut = "Mend what the error names, usually an admission policy or a webhook. The pod is then evicted, even in the middle of its work."
	waitForShutdown WayOut = "Wait for the pod to stop. Deleting it with --force --grace-period=0 frees the node sooner, and loses the work that it is finishing."
	stopNewPods     WayOut = "Stop what binds pods to the node, usually a nodeName in a workload's template."
)

func (s subject) stuckOnPods(pods []*corev1.Pod) []Blocker {
	drain, held := s.observed().Drain, HeldPods(s.Node)
	for _, waiting := range surge.Held(s.observed().Surge.Attempt, s.Node, s.cycle.inv.Now) {
		held.Insert(waiting.Pod.UID)
	}
	var refused, stopping, arriving, untouched []*corev1.Pod
	excused := false
	for _, pod := range pods {
		switch {
		case held.Has(pod.UID) || drain.JustFreed.Has(pod.UID):
			excused = true
		case drain.PodErrors[pod.UID] != "":
			refused = append(refused, pod)
		case cameLate(pod, s.Node) && !s.stillSince(pod.CreationTimestamp.Time):
			arriving = append(arriving, pod)
		case podutils.IsTerminating(pod):
			stopping = append(stopping, pod)
		default:
			untouched = append(untouched, pod)
		}
	}
	found := slices.Concat(s.evictionRefused(refused), s.stillStopping(stopping), s.stillArriving(arriving))
	// Core evicts daemons and critical pods only once the others are gone, so these may just be waiting for their turn.
	if len(found) > 0 || excused {
		return found
	}
	if first := lo.Reject(untouched, func(pod *corev1.Pod, _ int) bool { return podutils.IsOwnedByDaemonSet(pod) }); len(first) > 0 {
		untouched = first
	}
	objects := podObjects(untouched)
	b := s.stuck(firstOf(objects)+" is not evicted", "", say("For no known cause, Karpenter has not evicted ").naming(objects))
	b.Objects = objects
	return s.unexplained(b)
}

// evictionRefused quotes only the first pod's error, since each usually has its own pod's name in it.
func (s subject) evictionRefused(pods []*corev1.Pod) []Blocker {
	if len(pods) == 0 {
		return nil
	}
	objects := podObjects(pods)
	b := s.stuck("eviction refused: "+firstOf(objects), allowEviction, say("The API server refuses to evict ").naming(objects))
	b.Objects, b.Observed = objects, true
	b = s.withDeadline(b)
	b.Sentence = append(b.Sentence, say(": %s", quote(s.observed().Drain.PodErrors[objects[0].GetUID()])))
	return []Blocker{b}
}

func (s subject) stillStopping(pods []*corev1.Pod) []Blocker {
	if len(pods) == 0 {
		return nil
	}
	objects := podObjects(pods)
	b := s.stuck("Terminating "+firstOf(objects), waitForShutdown, Clause{Words: "The drain waits for Terminating ", Objects: objects, WithKind: true})
	var finalizers []string
	for _, pod := range pods {
		b.Until, finalizers = lo.Latest(b.Until, pod.DeletionTimestamp.Add(passedOverAfter)), append(finalizers, pod.Finalizers...)
	}
	if slices.Sort(finalizers); len(finalizers) > 0 {
		b.Sentence = append(b.Sentence, say(", with the finalizer %s,", words.Some(slices.Compact(finalizers), 3)))
	}
	b.Objects, b.Sentence = objects, append(b.Sentence, say(" until %s", words.Time(b.Until)))
	return []Blocker{b}
}

// stillArriving keeps the pods out of its sentence, which would otherwise be rewritten for each new one.
func (s subject) stillArriving(pods []*corev1.Pod) []Blocker {
	if len(pods) == 0 {
		return nil
	}
	objects := podObjects(pods)
	b := s.stuck("new pods arrive: "+firstOf(objects), stopNewPods,
		say("New pods of namespace %s are bound to the node in spite of its taint, and the drain waits for each", objects[0].GetNamespace()))
	b.Objects = objects
	return []Blocker{b}
}
