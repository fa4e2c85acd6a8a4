package inventory

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
)

// SurgeState is how far a pod's surge has come.
type SurgeState int

// The states. In the last three the pod is released.
const (
	// SurgeUnknown is for a pod whose workload has not been read.
	SurgeUnknown SurgeState = iota
	// SurgeRefused treats the pod as if it had not asked.
	SurgeRefused
	// SurgePlanned gives the pod a successor when its node is to go.
	SurgePlanned
	SurgeWaiting
	// SurgeServed means that the ReplicaSet has as many available pods as it had with this one.
	SurgeServed
	// SurgeVoid means that the workload has changed, so that the pod has to be handed back.
	SurgeVoid
)

// Surge is about one pod that asks for a successor before it is evicted, or has been released to get one.
type Surge struct {
	Pod  *corev1.Pod
	Node *Node
	Workload
	State SurgeState
	// Why is set for SurgeRefused and SurgeVoid.
	Why Obstacle
	// Record is set for SurgeWaiting and SurgeServed.
	Record *marks.Released
	// Successor is nil until the ReplicaSet has made one.
	Successor *corev1.Pod
}

// Released reports whether the pod is out of its ReplicaSet's count.
func (s *Surge) Released() bool { return s.State >= SurgeWaiting }

// Subject is the object that events about the surge are on: the Deployment, or else the pod.
func (s *Surge) Subject() Object {
	if s.Deployment != nil {
		return s.Deployment
	}
	return s.Pod
}

// SurgesIn returns the node's surges that are in one of the states.
func (n *Node) SurgesIn(states ...SurgeState) []*Surge {
	if len(n.Surges) == 0 {
		return nil
	}
	return lo.Filter(n.Surges, func(s *Surge, _ int) bool { return slices.Contains(states, s.State) })
}

// ReleasedSurges returns those whose pod is released.
func (n *Node) ReleasedSurges() []*Surge { return n.SurgesIn(SurgeWaiting, SurgeServed, SurgeVoid) }

// FailedSurges returns those whose failure keeps the node until Undone.RetryAt.
func (n *Node) FailedSurges(now time.Time) []*Surge {
	if n.Undone == nil || !now.Before(n.Undone.RetryAt) {
		return nil
	}
	return lo.Filter(n.Surges, func(s *Surge, _ int) bool { return slices.Contains(n.Undone.Pods, s.Pod.UID) })
}

// SurgeCandidates lists the pods whose workloads FindSurges needs: those that may surge, and those that it might free.
func (inv *Inventory) SurgeCandidates() []*corev1.Pod {
	var pods []*corev1.Pod
	for _, n := range inv.Nodes {
		for _, s := range n.Surges {
			pods = append(pods, s.Pod)
		}
		for _, u := range n.Guarded {
			if inv.lacksOnlySpare(n, u) {
				pods = append(pods, u.Pod)
			}
		}
	}
	return pods
}

// lacksOnlySpare reports whether a successor would open the pod's budget. A drain that has begun starts no surge.
func (inv *Inventory) lacksOnlySpare(n *Node, u Undrainable) bool {
	if inv.Keys.Stock || n.Deleting || len(u.PDBs) > 1 || !OpensOnSurge(u.PDBs[0]) {
		return false
	}
	asks := inv.Keys.Pod(u.Pod)
	return asks.OfReplicaSet && asks.Surge != keys.SurgeNever
}

// FindSurges completes the nodes' Surges, and takes the pods whose PodDisruptionBudget a surge opens out of Guarded and
// Undrainable. It is not part of Build, because few clusters need their workloads read.
func (inv *Inventory) FindSurges(workloads Workloads) {
	released := map[types.UID][]*Surge{}
	for _, n := range inv.Nodes {
		n.Surges = slices.DeleteFunc(n.Surges, func(s *Surge) bool { return !inv.judge(s, workloads) })
		// The same pod is named each time.
		slices.SortFunc(n.Surges, func(a, b *Surge) int {
			return cmp.Or(cmp.Compare(a.Pod.Namespace, b.Pod.Namespace), cmp.Compare(a.Pod.Name, b.Pod.Name))
		})
		for _, s := range n.SurgesIn(SurgeWaiting) {
			released[s.ReplicaSet.UID] = append(released[s.ReplicaSet.UID], s)
		}
		n.Guarded, n.Undrainable = inv.besideSurges(n, n.Guarded, workloads), inv.besideSurges(n, n.Undrainable, workloads)
	}
	if len(released) == 0 {
		return
	}
	hosts := lo.KeyBy(inv.Nodes, (*Node).Name)
	for _, surges := range released {
		inv.findSuccessors(surges, hosts)
	}
}

// judge sets the surge's state, and reports false if its pod turns out not to ask for one.
func (inv *Inventory) judge(s *Surge, workloads Workloads) bool {
	s.Workload = workloads.of(s.Pod)
	if marks.IsReleased(s.Pod) {
		s.Record, _ = marks.ReleasedOf(s.Pod)
		s.Why = inv.voids(s, workloads)
		s.State = lo.Ternary(s.Why == NoObstacle, SurgeWaiting, SurgeVoid)
		return true
	}
	if inv.Keys.Pod(s.Pod).Surge != keys.SurgeAlways && !s.maybeSingle(workloads) {
		return false
	}
	s.Why = s.refusal(s.Node, s.Pod, workloads)
	s.State = lo.Ternary(s.Why == NoObstacle, SurgePlanned, SurgeRefused)
	return true
}

// maybeSingle reports whether the Deployment has one replica, or may have, for all that can be read.
func (w Workload) maybeSingle(all Workloads) bool {
	if w.Deployment == nil {
		return all.Unreadable != NoObstacle
	}
	return lo.FromPtr(w.Deployment.Spec.Replicas) == 1
}

// besideSurges returns the pods that their budgets hold in spite of any surge.
func (inv *Inventory) besideSurges(n *Node, held []Undrainable, workloads Workloads) []Undrainable {
	if len(held) == 0 || n.Deleting || inv.Keys.Stock {
		return held
	}
	return lo.FilterMap(held, func(u Undrainable, _ int) (Undrainable, bool) {
		s, asks := lo.Find(n.Surges, func(s *Surge) bool { return s.Pod == u.Pod })
		if asks {
			return u, !s.Released() && (s.State != SurgePlanned || !inv.lacksOnlySpare(n, u))
		}
		u.SurgeWouldFree = inv.lacksOnlySpare(n, u) && workloads.of(u.Pod).refusal(n, u.Pod, workloads) == NoObstacle
		return u, true
	})
}

// findSuccessors takes the released pods of one ReplicaSet. Nothing marks a successor, so they are taken to be its
// newest pods, as far as it has made up its number. That only gives them names: whether a surge is served is a count.
func (inv *Inventory) findSuccessors(surges []*Surge, hosts map[string]*Node) {
	replicaSet := surges[0].ReplicaSet
	pods := slices.SortedFunc(slices.Values(inv.replicas()[replicaSet.UID]), func(a, b *corev1.Pod) int {
		readyAt := func(pod *corev1.Pod) time.Time { return lo.Ternary(isReady(pod), readySince(pod), inv.Now) }
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), readyAt(b).Compare(readyAt(a)), cmp.Compare(a.Name, b.Name))
	})
	missing := max(0, int(surges[0].Record.Replicas)-len(pods))
	successors := lo.Slice(pods, 0, max(0, len(surges)-missing))
	serving := lo.CountBy(pods, func(pod *corev1.Pod) bool {
		host := hosts[pod.Spec.NodeName]
		doomed := host != nil && (host.Leaving() || !host.Ready)
		return available(pod, replicaSet, inv.Now) && (!doomed || !slices.Contains(successors, pod))
	})
	// The pod that was released last gets the newest, and none while one is missing.
	slices.SortStableFunc(surges, func(a, b *Surge) int { return a.Record.Since.Compare(b.Record.Since) })
	for i, s := range surges {
		if serving >= int(s.Record.Ready) {
			s.State = SurgeServed
		}
		if i < len(successors) {
			s.Successor = successors[len(successors)-1-i]
			if host := hosts[s.Successor.Spec.NodeName]; host != nil {
				host.addSuccessor(s)
			}
		}
	}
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
func (inv *Inventory) ReleaseRecord(s *Surge) marks.Released {
	now, replicas := inv.Now.Truncate(time.Second).UTC(), lo.FromPtr(s.ReplicaSet.Spec.Replicas)
	ready := lo.CountBy(inv.replicas()[s.ReplicaSet.UID], func(pod *corev1.Pod) bool { return pod == s.Pod || available(pod, s.ReplicaSet, inv.Now) })
	return marks.Released{Since: now, Deadline: now.Add(s.Node.PoolKeys.Surge.MaxWait()), Replicas: replicas, Ready: max(1, min(int32(ready), replicas))}
}

// available is true of a pod that has been Ready for its ReplicaSet's minReadySeconds.
func available(pod *corev1.Pod, replicaSet *appsv1.ReplicaSet, now time.Time) bool {
	least := time.Duration(replicaSet.Spec.MinReadySeconds) * time.Second
	return isReady(pod) && (least == 0 || now.Sub(readySince(pod)) >= least)
}

func readyCondition(pod *corev1.Pod) corev1.PodCondition {
	return lo.FindOrElse(pod.Status.Conditions, corev1.PodCondition{}, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })
}

func isReady(pod *corev1.Pod) bool { return readyCondition(pod).Status == corev1.ConditionTrue }

func readySince(pod *corev1.Pod) time.Time { return readyCondition(pod).LastTransitionTime.Time }
