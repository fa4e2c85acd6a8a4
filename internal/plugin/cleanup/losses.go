package cleanup

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// stampCaveat is needed because a user's "true" written over a stamp of that value changes nothing that could be seen.
const stampCaveat = "Cleanup takes the companion's do-not-disrupt off a pod even if you have set it again. " +
	"To make it your own beforehand, run kubectl annotate pod NAME " + marks.CompanionHoldAnnotationKey + "-"

// losses says what going back to stock puts at risk.
func losses(s *cluster.Snapshot) *sweep {
	result := &sweep{Cleaned: []cleaned{}, Unprotected: []unprotected{}, Warnings: append([]string{}, s.Complaints...)}
	var nodes []*inventory.Node
	floors := map[*inventory.Node]bool{}
	for _, p := range s.Providers {
		nodes = append(nodes, p.Nodes...)
		for _, n := range p.Nodes {
			result.Unprotected = append(result.Unprotected, unprotectedOn(p, n)...)
			floors[n] = heldForFloor(p, n)
		}
	}
	warn := func(format string, is func(*inventory.Node) bool) {
		if found := lo.Filter(nodes, func(n *inventory.Node, _ int) bool { return is(n) }); len(found) > 0 {
			result.Warnings = append(result.Warnings, fmt.Sprintf(format, strings.Join(print.NamesOf(found), " ")))
		}
	}
	warn("A group is half removed, and stock Karpenter will not finish it. Delete the rest yourself: %s", halfRemoved)
	warn("A static pool's scale-down was waiting for a surge, and stock Karpenter may take other nodes than %s",
		func(n *inventory.Node) bool { return n.Committed && !n.Deleting && surging(n) })
	warn("Stock Karpenter starts no successor before it evicts the pods that may surge on %s", surging)
	warn("A kubectl scaledown remove is half done: replicas is lowered, and stock Karpenter may take other nodes than %s",
		func(n *inventory.Node) bool { return (n.Named || n.TakenBack) && !n.Leaving() })
	warn("A static pool is above its replicas while it waits, and stock Karpenter will shrink it at once. Raise replicas to keep %s",
		func(n *inventory.Node) bool {
			return n.TaintMode == inventory.Closed && !n.Named && !n.Leaving() && n.Pool != nil && n.Pool.Surplus() > 0
		})
	warn("Stock Karpenter ignores "+apis.AutoscalerScaleDownDisabledAnnotationKey+" on %s",
		func(n *inventory.Node) bool { return n.DisabledBy == apis.AutoscalerScaleDownDisabledAnnotationKey })
	warn("Stock Karpenter ignores "+apis.RemoveAnnotationKey+", so a lower replicas may take other nodes than %s", onlyMarked)
	warn("The floors min-nodes and min-resources lose their holds, and stock Karpenter may remove %s", func(n *inventory.Node) bool { return floors[n] })
	warn("Stock Karpenter ignores "+apis.ReplaceAnnotationKey+" and "+apis.ReplaceAfterAnnotationKey+", and will not replace %s",
		func(n *inventory.Node) bool { return n.Due != inventory.NotDue && !n.Deleting && !n.Committed })
	warn("A rollout loses its turns and its pause, and only the budget will pace the replacement of %s", func(n *inventory.Node) bool {
		asks := n.PoolKeys.Rollout
		return (asks.Paced() || asks.PaceUnknown) && n.Drifted() && n.Due == inventory.NotDue && !n.Leaving()
	})
	if slices.ContainsFunc(nodes, func(n *inventory.Node) bool { return slices.ContainsFunc(n.Stamped, stampedTrue) }) {
		result.Warnings = append(result.Warnings, stampCaveat)
	}
	return result
}

func stampedTrue(pod *corev1.Pod) bool {
	return pod.Annotations[v1.DoNotDisruptAnnotationKey] == "true"
}

func surging(n *inventory.Node) bool { return len(n.Surges) > 0 }

// halfRemoved reports whether the node is left of a group that has begun to go. A single node that is committed only
// because it waits for a surge is not.
func halfRemoved(n *inventory.Node) bool {
	return n.Committed && !n.Deleting && (!surging(n) || n.Pool.GroupName(n) != "")
}

func unprotectedOn(p cluster.Provider, n *inventory.Node) []unprotected {
	protected := lo.Map(n.Protections, func(protection inventory.Protection, _ int) *corev1.Pod { return protection.Pod })
	return lo.FilterMap(lo.Uniq(slices.Concat(protected, n.Completing, n.Stamped)), func(pod *corev1.Pod, _ int) (unprotected, bool) {
		asks := p.Keys.Pod(pod)
		key := lo.CoalesceOrEmpty(asks.DoNotDisruptKey, asks.OnCompletionKey, lo.Ternary(asks.OnCompletion(n.PoolKeys), apis.JobsRunToCompletionAnnotationKey, ""),
			lo.Ternary(marks.Held(pod), marks.CompanionHoldAnnotationKey, ""))
		// A timed do-not-disrupt may run out before the pod ends.
		staysProtected := marks.Kept(pod) && !marks.Held(pod)
		return unprotected{Described: print.Describe("Pod", pod), Node: n.Name(), Key: key}, key != "" && !staysProtected
	})
}

// heldForFloor reports whether the companion holds the node for a floor. It takes a hold for a job's only where the
// node has a stamped pod and the companion keeps no floors.
func heldForFloor(p cluster.Provider, n *inventory.Node) bool {
	return n.Held && n.PoolKeys.HasFloors() && (lo.FromPtr(p.Controller.Companion()).Floors || len(n.Stamped) == 0)
}

// onlyMarked reports whether the node has the remove key, and replicas has not fallen for it yet.
func onlyMarked(n *inventory.Node) bool { return n.Mark == keys.Marked && !n.Named && !n.Leaving() }
