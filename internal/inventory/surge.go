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
	// SurgeServed means that the pod has an available successor of its own.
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
	// InSpread means that the pod and its successor both count in a hard topology spread while they run side by side.
	InSpread bool
	// SharesBudget is set for SurgeServed, where the pod's PodDisruptionBudget also covers another workload.
	SharesBudget bool
	// Overlaps counts the released pods of its namespace that take quota beside their successors.
	Overlaps int
}

// RefusedCreate is the API server's answer, while the ReplicaSet cannot create a pod.
func (s *Surge) RefusedCreate() string {
	failure, _ := lo.Find(s.ReplicaSet.Status.Conditions, IsReplicaFailure)
	return failure.Message
}

// IsReplicaFailure picks the condition that RefusedCreate reads.
func IsReplicaFailure(c appsv1.ReplicaSetCondition) bool {
	return c.Type == appsv1.ReplicaSetReplicaFailure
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

// PostponedSurges returns those whose obstacle is worth a wait.
func (n *Node) PostponedSurges() []*Surge {
	return lo.Filter(n.SurgesIn(SurgeRefused), func(s *Surge, _ int) bool { return s.Why.WorthAWait() })
}

// FailedSurges returns those whose failure keeps the node until Undone.RetryAt.
func (n *Node) FailedSurges(now time.Time) []*Surge {
	if n.Undone == nil || !now.Before(n.Undone.RetryAt) {
		return nil
	}
	return lo.Filter(n.Surges, func(s *Surge, _ int) bool {
		return slices.Contains(n.Undone.Pods, s.Pod.UID) || slices.Contains(n.Undone.Deployments, s.Subject().GetUID())
	})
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

// lacksOnlySpare reports whether a successor would open the pod's budget. Not every drain surges, so a deleted
// node is left out.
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
	inv.released = map[types.UID][]*Surge{}
	for _, n := range inv.Nodes {
		n.Surges = slices.DeleteFunc(n.Surges, func(s *Surge) bool { return !inv.judge(s, workloads) })
		// The same pod is named each time.
		slices.SortFunc(n.Surges, byPodName)
		for _, s := range n.ReleasedSurges() {
			_, owner := ReplicaSetOf(s.Pod)
			inv.released[owner] = append(inv.released[owner], s)
		}
	}
	others := newOverlap(inv)
	inv.findSuccessors(others.hosts)
	others.judgeAll()
	for _, n := range inv.Nodes {
		n.Guarded, n.Undrainable = inv.besideSurges(n, n.Guarded, workloads, others), inv.besideSurges(n, n.Undrainable, workloads, others)
	}
}

func byPodName(a, b *Surge) int {
	return cmp.Or(cmp.Compare(a.Pod.Namespace, b.Pod.Namespace), cmp.Compare(a.Pod.Name, b.Pod.Name))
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
func (inv *Inventory) besideSurges(n *Node, held []Undrainable, workloads Workloads, others *overlap) []Undrainable {
	if len(held) == 0 || inv.Keys.Stock {
		return held
	}
	return lo.FilterMap(held, func(u Undrainable, _ int) (Undrainable, bool) {
		switch s, asks := lo.Find(n.Surges, func(s *Surge) bool { return s.Pod == u.Pod }); {
		case asks && n.Deleting:
			return u, s.State != SurgeWaiting
		case asks:
			return u, !s.Released() && (s.State != SurgePlanned || !inv.lacksOnlySpare(n, u))
		}
		u.SurgeWouldFree = inv.lacksOnlySpare(n, u) && workloads.of(u.Pod).refusal(n, u.Pod, workloads) == NoObstacle &&
			others.obstacle(&Surge{Pod: u.Pod, Node: n}) == NoObstacle
		return u, true
	})
}
