package inventory

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
)

// This file ties released pods to their successors. Nothing marks a successor, so that goes by age and by count.

// findSuccessors sets Successor and Overlaps, and says which surges are served.
func (inv *Inventory) findSuccessors(hosts func() map[string]*Node) {
	if len(inv.released) == 0 {
		return
	}
	for _, released := range inv.released {
		inv.serveInOrder(released, hosts())
	}
	overlaps := map[string]int{}
	for _, n := range inv.Nodes {
		for _, pod := range n.Stopping {
			if marks.IsReleased(pod) {
				overlaps[pod.Namespace]++
			}
		}
		for _, s := range n.Surges {
			// Nobody waits for a turn behind a surge whose time is up.
			if s.Successor != nil && !Passed(s.Record.Deadline, inv.Now) {
				overlaps[s.Pod.Namespace]++
			}
		}
	}
	for _, n := range inv.Nodes {
		for _, s := range n.Surges {
			s.Overlaps = overlaps[s.Pod.Namespace]
		}
	}
}

// serveInOrder takes the released pods of one ReplicaSet. Each needs an available pod that was made after its release
// and serves no other. That pod may have served one that has gone since, so the count must hold too: without the
// served pods, as many are available as were at each release.
func (inv *Inventory) serveInOrder(released []*Surge, hosts map[string]*Node) {
	waiting := lo.Filter(released, func(s *Surge, _ int) bool { return s.State == SurgeWaiting })
	if len(waiting) == 0 {
		return
	}
	slices.SortFunc(waiting, func(a, b *Surge) int { return cmp.Or(a.Record.Since.Compare(b.Record.Since), byPodName(a, b)) })
	replicaSet, first := waiting[0].ReplicaSet, waiting[0].Record
	older, later := lo.FilterReject(inv.replicas()[replicaSet.UID], func(pod *corev1.Pod, _ int) bool { return !first.Precedes(pod) })
	slices.SortFunc(later, func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	serving, starting := lo.FilterReject(later, func(pod *corev1.Pod, _ int) bool {
		host := hosts[pod.Spec.NodeName]
		return available(pod, replicaSet, inv.Now) && (host == nil || host.Ready && !host.Leaving())
	})
	up := len(released) + len(serving) + lo.CountBy(older, func(pod *corev1.Pod) bool { return available(pod, replicaSet, inv.Now) })

	served, unclaimed := 0, serving
	for _, s := range waiting {
		var successor *corev1.Pod
		if successor, unclaimed = takeSuccessor(s, unclaimed); successor == nil || up-served <= int(s.Record.Ready) {
			break
		}
		served++
	}
	for i, s := range waiting {
		if i < served {
			// The older ones may be the successors of pods that have gone.
			s.State, s.Successor = SurgeServed, serving[len(serving)-served+i]
			s.SharesBudget = slices.ContainsFunc(inv.pdbs.selecting(s.Pod), func(pdb *policyv1.PodDisruptionBudget) bool {
				return int(pdb.Status.ExpectedPods) > int(lo.FromPtr(replicaSet.Spec.Replicas))+len(released) ||
					NeedsScale(pdb) && pdb.Status.ExpectedPods > lo.FromPtr(replicaSet.Spec.Replicas)
			})
		} else {
			s.Successor, starting = takeSuccessor(s, starting)
		}
		if s.Successor != nil && hosts[s.Successor.Spec.NodeName] != nil {
			hosts[s.Successor.Spec.NodeName].addSuccessor(s)
		}
	}
}

// takeSuccessor returns the first pod that was made after the release, if any, and the pods behind it.
func takeSuccessor(s *Surge, pods []*corev1.Pod) (successor *corev1.Pod, rest []*corev1.Pod) {
	if i := slices.IndexFunc(pods, s.Record.Precedes); i >= 0 {
		return pods[i], pods[i+1:]
	}
	return nil, nil
}

// addSuccessor leaves it to the surge to keep the node. A successor that is starting has not been refused a surge, and
// the budget that it closes is no fault.
func (n *Node) addSuccessor(s *Surge) {
	if n == s.Node || !s.Node.Leaving() {
		return
	}
	n.Succeeding = append(n.Succeeding, s)
	n.Surges = lo.Reject(n.Surges, func(own *Surge, _ int) bool { return own.Pod == s.Successor && own.Why == PodNotReady })
	n.Guarded = lo.Reject(n.Guarded, func(u Undrainable, _ int) bool { return u.Pod == s.Successor })
}

// ReleaseRecord is the record with which a planned surge's pod would be released now. The inventory must be the
// whole cluster's.
func (inv *Inventory) ReleaseRecord(s *Surge, deadline time.Time) marks.Released {
	record := marks.Released{
		Since: inv.Now.Truncate(time.Second).UTC(), Deadline: deadline.Truncate(time.Second).UTC(), Replicas: lo.FromPtr(s.ReplicaSet.Spec.Replicas),
	}
	// A served pod is about to go, and its successor counts in its place.
	ready := lo.CountBy(inv.released[s.ReplicaSet.UID], func(other *Surge) bool { return other.State != SurgeServed })
	released := lo.Map(inv.released[s.ReplicaSet.UID], func(other *Surge, _ int) *corev1.Pod { return other.Pod })
	for _, pod := range slices.Concat(inv.replicas()[s.ReplicaSet.UID], released) {
		if !marks.IsReleased(pod) && (pod == s.Pod || available(pod, s.ReplicaSet, inv.Now)) {
			ready++
		}
		if created := pod.CreationTimestamp.UTC(); created.After(record.Newest) {
			record.Newest, record.Latest = created, []string{pod.Name}
		} else if created.Equal(record.Newest) {
			record.Latest = append(record.Latest, pod.Name)
		}
	}
	slices.Sort(record.Latest)
	record.Ready = max(1, min(int32(ready), record.Replicas))
	return record
}

// Replaced reports whether a released pod's Deployment runs without it, as far as its pods alone show. It is for a
// controller that has lost its rights on Deployments.
func (inv *Inventory) Replaced(s *Surge) bool {
	if s.Record == nil {
		return false
	}
	// A Deployment names each ReplicaSet after itself and the hash.
	deploymentOf := func(pod *corev1.Pod) types.NamespacedName {
		name, _ := ReplicaSetOf(pod)
		name.Name = name.Name[:max(0, strings.LastIndex(name.Name, "-"))]
		return name
	}
	own := deploymentOf(s.Pod)
	if controller := metav1.GetControllerOfNoCopy(s.Pod); controller != nil && keys.IsDeployment(*controller) {
		own.Name = controller.Name
	}
	siblings := lo.Flatten(lo.Filter(lo.Values(inv.replicas()), func(pods []*corev1.Pod, _ int) bool { return deploymentOf(pods[0]) == own }))
	ready := lo.Filter(siblings, func(pod *corev1.Pod, _ int) bool { return IsReady(pod) })
	return len(ready) >= int(s.Record.Replicas) || len(ready) == len(siblings) && slices.ContainsFunc(ready, s.Record.Precedes)
}

// AvailableSince is when a served surge's successor became available.
func (s *Surge) AvailableSince() time.Time {
	return readySince(s.Successor).Add(time.Duration(s.ReplicaSet.Spec.MinReadySeconds) * time.Second)
}

// available is true of a pod that has been Ready for its ReplicaSet's minReadySeconds.
func available(pod *corev1.Pod, replicaSet *appsv1.ReplicaSet, now time.Time) bool {
	least := time.Duration(replicaSet.Spec.MinReadySeconds) * time.Second
	return IsReady(pod) && (least == 0 || now.Sub(readySince(pod)) >= least)
}

func readyCondition(pod *corev1.Pod) corev1.PodCondition {
	return lo.FindOrElse(pod.Status.Conditions, corev1.PodCondition{}, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })
}

func readySince(pod *corev1.Pod) time.Time { return readyCondition(pod).LastTransitionTime.Time }
