// Package surge decides each step of a surge: which pods to release, when their nodes may be drained, and which pods
// to hand back. It is pure. designs/surge.md has the reasons.
package surge

import (
	"fmt"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Step is what a removal does about its surges.
type Step int

// The steps. The last two end an attempt.
const (
	Wait Step = iota
	// Proceed lets the nodes be deleted.
	Proceed
	// Undo gives the removal up.
	Undo
)

// Attempt is the surges of the nodes that go together: one command of core's, or one unit of a static scale-down.
type Attempt struct {
	Claims []types.UID
	Since  time.Time
	// MustGo means that the nodes are drained even if a surge fails.
	MustGo bool
	// Expected are the pods that were to surge when the nodes were chosen, perhaps past a closed PodDisruptionBudget.
	Expected sets.Set[types.UID]
	// Refusal is the API server's answer to the last release, if it refused that.
	Refusal string
}

// Failure is a pod that will get no successor in this attempt.
type Failure struct {
	Pod  *corev1.Pod
	Node *inventory.Node
	// Why can follow "because".
	Why string
	// Late means that its time has run out.
	Late bool
	// BacksOff means that its node should not be tried again at once.
	BacksOff bool
}

// Plan is the answer for one attempt.
type Plan struct {
	Step     Step
	Release  []*inventory.Surge
	Failures []Failure
}

// Next takes those of the attempt's nodes that have not been deleted.
func Next(a Attempt, nodes []*inventory.Node, now time.Time) Plan {
	var plan Plan
	waiting := false
	for _, n := range nodes {
		plan.Failures = append(plan.Failures, a.dropouts(n)...)
		waiting = waiting || len(a.AwaitedRollouts(n)) > 0 && now.Before(a.Deadline(n))
		for _, s := range n.SurgesIn(inventory.SurgeUnknown, inventory.SurgePlanned, inventory.SurgeWaiting, inventory.SurgeVoid) {
			if failure, failed := a.failureOf(s, now); failed {
				plan.Failures = append(plan.Failures, failure)
			} else if waiting = true; s.State == inventory.SurgePlanned {
				plan.Release = append(plan.Release, s)
			}
		}
	}
	switch {
	case len(plan.Failures) > 0 && !a.MustGo:
		plan.Step, plan.Release = Undo, nil
	case !waiting:
		plan.Step = Proceed
	case !lo.EveryBy(nodes, Barred):
		plan.Release = nil
	}
	return plan
}

// Deadline ends the wait for those of the node's pods that are not released.
func (a Attempt) Deadline(n *inventory.Node) time.Time {
	return a.Since.Add(n.PoolKeys.Surge.MaxWait())
}

// AwaitedRollouts are the surges that a rollout has overtaken on a node that must go. That moves the pods without a gap too.
func (a Attempt) AwaitedRollouts(n *inventory.Node) []*inventory.Surge {
	return lo.Filter(n.Surges, func(s *inventory.Surge, _ int) bool {
		return a.MustGo && s.Why == inventory.RollingOut && a.Expected.Has(s.Pod.UID)
	})
}

// Barred reports whether the node has core's taint, or no Node, so that no successor can land on it.
func Barred(n *inventory.Node) bool {
	return n.Node == nil || inventory.HasDisruptedTaint(n.Node)
}

// dropouts are the expected pods that can no longer surge. Their node has to be judged anew, by their budgets.
func (a Attempt) dropouts(n *inventory.Node) []Failure {
	return lo.FilterMap(n.Pods, func(pod *corev1.Pod, _ int) (Failure, bool) {
		if a.MustGo || !a.Expected.Has(pod.UID) || pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning {
			return Failure{}, false
		}
		s, asks := lo.Find(n.Surges, func(s *inventory.Surge) bool { return s.Pod == pod })
		if !asks {
			return Failure{Pod: pod, Node: n, Why: "it no longer asks for a surge"}, true
		}
		return obstructed(s), s.State == inventory.SurgeRefused
	})
}

// obstructed backs off for a rollout, which moves the pod by itself. An eviction in its midst would leave a gap.
func obstructed(s *inventory.Surge) Failure {
	return Failure{Pod: s.Pod, Node: s.Node, Why: string(s.Why), BacksOff: s.Why == inventory.RollingOut}
}

func (a Attempt) failureOf(s *inventory.Surge, now time.Time) (Failure, bool) {
	late, wait := Failure{Pod: s.Pod, Node: s.Node, Late: true, BacksOff: true}, s.Node.PoolKeys.Surge.MaxWait()
	switch {
	case s.State == inventory.SurgeVoid && !a.MustGo:
		return obstructed(s), true
	case s.State == inventory.SurgeWaiting:
		late.Why = fmt.Sprintf("no successor was Ready within %s: %s", s.Record.Deadline.Sub(s.Record.Since), Trouble(s))
		return late, inventory.Passed(s.Record.Deadline, now)
	default:
		late.Why = fmt.Sprintf("it could not be released within %s", wait) + lo.Ternary(a.Refusal == "", "", ": "+a.Refusal)
		return late, inventory.Passed(a.Deadline(s.Node), now)
	}
}

// Trouble says what a waiting surge lacks, and is the same for the same state.
func Trouble(s *inventory.Surge) string {
	if s.Successor == nil {
		return "ReplicaSet " + s.ReplicaSet.Name + " has made none" + refusedCreate(s)
	}
	if s.Successor.Spec.NodeName == "" {
		return s.Successor.Name + " has no node"
	}
	return s.Successor.Name + " is not available on node " + s.Successor.Spec.NodeName
}
