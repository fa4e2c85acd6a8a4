package removal

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// This file keeps a record's list of pods.

// PodEnded says that a running pod has been evicted, or deleted from a node that drains.
type PodEnded struct{ Pod *corev1.Pod }

type endedPod struct {
	v1alpha1.Pod
	at time.Time
	// disrupted is the API server's word that the pod was evicted, and grace its own terminationGracePeriodSeconds.
	disrupted bool
	grace     time.Duration
	// released means that the pod may have been evicted for its successor before the commit.
	released bool
}

func endOf(pod *corev1.Pod, at time.Time) endedPod {
	grace := time.Duration(lo.FromPtr(pod.Spec.TerminationGracePeriodSeconds)) * time.Second
	return endedPod{Pod: describePod(pod), at: at, disrupted: Disrupted(pod), grace: grace, released: marks.IsReleased(pod)}
}

// Disrupted reports whether the pod has the condition that an eviction gives it.
func Disrupted(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
	})
}

func (p PodEnded) applyTo(l *Ledger, now time.Time) {
	node := p.Pod.Spec.NodeName
	earlier := slices.DeleteFunc(l.ended[node].value, func(pod endedPod) bool { return now.Sub(pod.at) > endedLife })
	if listed(p.Pod) {
		l.ended.put(node, append(earlier, endOf(p.Pod, now)), now)
	}
}

// listed leaves out the pods that come and go with their node.
func listed(pod *corev1.Pod) bool { return !keys.OfDaemonSet(pod) && !podutils.IsOwnedByNode(pod) }

func describePod(pod *corev1.Pod) v1alpha1.Pod {
	described := v1alpha1.Pod{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Node: pod.Spec.NodeName}
	owner := metav1.GetControllerOfNoCopy(pod)
	// A pod that is released for a surge is on record as its ReplicaSet's, like any other.
	if i := slices.IndexFunc(pod.OwnerReferences, keys.IsReplicaSet); i >= 0 {
		owner = &pod.OwnerReferences[i]
	}
	if owner != nil {
		described.Owner = owner.Kind + "/" + owner.Name
	}
	return described
}

func (e *entry) notePods(s sight, ended recent[string, []endedPod]) {
	nodes := s.nodes(e.Claims())
	e.notePodsOf(nodes)
	committed := e.Phase() == v1alpha1.PhaseCommitted
	if !committed {
		e.seePods(nodes)
	}
	for _, node := range e.Record.Spec.Nodes {
		for _, pod := range ended[node.Node].value {
			drained := committed && !pod.at.Before(lo.FromPtr(e.Record.Status.CommittedAt).Add(-clockSkew))
			if drained || pod.released && pod.disrupted {
				e.noteEnd(pod)
			}
		}
	}
}

// seePods remembers the pods that a drain would evict now.
func (e *entry) seePods(nodes []*inventory.Node) {
	e.movable = lo.FlatMap(nodes, func(n *inventory.Node, _ int) []*corev1.Pod { return n.Movable })
}

// listMovable has the pods on record before they are evicted, since a restart could otherwise hide them.
func (e *entry) listMovable() {
	for _, pod := range e.movable {
		e.notePod(describePod(pod))
	}
	e.movable = nil
}

// settlePods is for the pods that were not seen to be evicted. Unless a restart has hidden that, they ended by themselves.
func (e *entry) settlePods(outcome v1alpha1.Phase) {
	e.Record.Status.Pods = lo.FilterMap(e.Record.Status.Pods, func(pod v1alpha1.Pod, _ int) (v1alpha1.Pod, bool) {
		pod.Evicted = pod.Evicted || !pod.WaitedFor && e.restored && outcome == v1alpha1.PhaseRemoved
		return pod, pod.Evicted || pod.WaitedFor
	})
	e.movable = nil
	e.indexPods()
}

// notePodsOf adds the pods that the nodes wait for, and those that a drain has told to stop.
func (e *entry) notePodsOf(nodes []*inventory.Node) {
	for _, n := range nodes {
		if n.Deleting || isClosed(n) {
			for _, pod := range n.Awaited {
				e.notePod(describePod(pod)).WaitedFor = true
			}
		}
		if !n.Deleting {
			continue
		}
		if end := n.DrainDeadline(); !end.IsZero() && n.Node != nil {
			e.drainDeadlines = lo.CoalesceMapOrEmpty(e.drainDeadlines)
			e.drainDeadlines[n.Node.Name] = end
		}
		for _, p := range n.Protections {
			e.notePod(describePod(p.Pod)).WaitedFor = true
		}
		for _, pod := range n.Pods {
			if listed(pod) && !podutils.IsTerminal(pod) && !stoppedAt(pod).Before(n.LeavingSince) {
				e.noteEnd(endOf(pod, stoppedAt(pod)))
			}
		}
	}
}

// noteEnd does not count a pod that was waited for, and that its owner has then deleted. Core deletes such a pod only
// when it would otherwise outlast the drain's deadline.
func (e *entry) noteEnd(pod endedPod) {
	noted, deadline := e.notePod(pod.Pod), e.drainDeadlines[pod.Node]
	if pod.disrupted || !noted.WaitedFor || inventory.Passed(deadline, pod.at.Add(pod.grace+clockSkew)) {
		noted.Evicted = true
	}
}

// stoppedAt is when the pod was told to stop, or zero.
func stoppedAt(pod *corev1.Pod) time.Time {
	if pod.DeletionTimestamp == nil {
		return time.Time{}
	}
	return pod.DeletionTimestamp.Add(-time.Duration(lo.FromPtr(pod.DeletionGracePeriodSeconds)) * time.Second)
}

// notePod returns the pod's place in the record, or a scratch one if the list is full.
func (e *entry) notePod(pod v1alpha1.Pod) *v1alpha1.Pod {
	status := &e.Record.Status
	i, known := e.pods[pod.UID]
	if !known {
		i = -1
		if len(status.Pods) < maxPods {
			i, status.Pods = len(status.Pods), append(status.Pods, pod)
		}
		e.pods[pod.UID] = i
		// Which pods were counted before a restart is not known, so none is counted twice.
		status.MorePods = max(status.MorePods, int32(len(e.pods)-len(status.Pods)))
	}
	if i < 0 {
		return &pod
	}
	return &status.Pods[i]
}

func (e *entry) indexPods() {
	e.pods = map[types.UID]int{}
	for i, pod := range e.Record.Status.Pods {
		e.pods[pod.UID] = i
	}
}
