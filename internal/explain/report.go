// Package explain puts decisions into words. It adds no rule: the condition, the annotations, the metrics and the
// plugin all show its reports.
package explain

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Report is the answer for one node.
type Report struct {
	// Node is nil for a Node without a NodeClaim.
	Node *inventory.Node
	// Reason is the first blocker's, or else Eligible, Disrupting or NotEvaluated.
	Reason   apis.Reason
	Blockers []decide.Blocker
	Cause    decide.Cause
	Step     decide.Step
	// remark stands in for the blockers' sentences where there are none.
	remark string
}

// Reports returns a report for each of the inventory's nodes, in the same order.
func Reports(decisions *decide.Decisions) []Report {
	byNode := make(map[*inventory.Node]Report, len(decisions.Inventory.Nodes))
	for _, d := range decisions.Units {
		for _, m := range d.Members {
			r := Report{Node: m.Node, Cause: d.Cause, Step: d.Step}
			r.Reason, r.remark = withoutBlockers(decisions, d)
			byNode[m.Node] = r.With(m.Blockers...)
		}
	}
	return lo.Map(decisions.Inventory.Nodes, func(n *inventory.Node, _ int) Report { return byNode[n] })
}

func withoutBlockers(decisions *decide.Decisions, d decide.Decision) (apis.Reason, string) {
	switch {
	case d.Step == decide.Finish:
		return apis.ReasonDisrupting, "The node is being removed."
	case d.Step == decide.Prepare:
		return apis.ReasonDisrupting, "The node goes once any replacement is ready."
	case !d.Undecided && decisions.Inventory.Keys.Companion.Runs:
		return apis.ReasonEligible, "Nothing that can be read keeps the node. The companion cannot see Karpenter's simulation, nominations or capacity buffers."
	case !d.Undecided:
		return apis.ReasonEligible, "Nothing keeps the node."
	case len(decisions.Unlaunched) > 0:
		return apis.ReasonNotEvaluated, "Karpenter disrupts no node until these NodeClaims have launched: " + list(decisions.Unlaunched, maxNames) + "."
	case decisions.Inventory.Keys.Stock:
		return apis.ReasonNotEvaluated, "Nothing that can be read keeps the node; it is up to Karpenter's simulation."
	default:
		return apis.ReasonNotEvaluated, "Consolidation has not simulated the node yet."
	}
}

// Unmanaged is the report for a Node that has no NodeClaim.
func Unmanaged(node *corev1.Node) Report {
	return Report{Step: decide.Keep}.With(decide.NotAutoscaled(decide.Object{Kind: "Node", Object: node}))
}

// With returns the report with more blockers.
func (r Report) With(blockers ...decide.Blocker) Report {
	if len(blockers) > 0 {
		r.Blockers = slices.Concat(r.Blockers, blockers)
		for i := range r.Blockers {
			r.Blockers[i].Brief = words.Printable(r.Blockers[i].Brief)
		}
		slices.SortStableFunc(r.Blockers, func(a, b decide.Blocker) int { return cmp.Compare(precedence(a.Reason), precedence(b.Reason)) })
		r.Reason = r.Blockers[0].Reason
	}
	return r
}

// Status returns the status that the node's DisruptionBlocked condition should have.
func (r Report) Status() metav1.ConditionStatus {
	switch {
	case len(r.Blockers) > 0:
		return metav1.ConditionTrue
	case r.Reason == apis.ReasonNotEvaluated:
		return metav1.ConditionUnknown
	default:
		return metav1.ConditionFalse
	}
}

// NeedsAttention is true of a node that is wanted gone or NotReady, or that more than routine keeps.
func (r Report) NeedsAttention() bool {
	return r.Cause != decide.CauseNone || r.notReady() || slices.ContainsFunc(r.Blockers, func(b decide.Blocker) bool { return !b.Routine })
}

func (r Report) notReady() bool { return r.Node != nil && r.Node.Initialized && !r.Node.Ready }

// BlockerReasons lists each reason of the blockers once.
func (r Report) BlockerReasons() []apis.Reason {
	return slices.Compact(lo.Map(r.Blockers, func(b decide.Blocker, _ int) apis.Reason { return b.Reason }))
}
