package inventory

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// TaintMode says how a node takes new pods. Its values are the usual effects of the awaiting-completion taint.
type TaintMode corev1.TaintEffect

// The states of the taint.
const (
	Open    TaintMode = ""
	Steered           = TaintMode(corev1.TaintEffectPreferNoSchedule)
	Closed            = TaintMode(corev1.TaintEffectNoSchedule)
)

// TaintState is what the taint and the record beside it say about a Node.
type TaintState struct {
	TaintMode TaintMode
	// TaintedAt is when the node was steered or closed. It is zero for a taint that someone added by hand.
	TaintedAt time.Time
	// Closure is nil unless the node is closed. TaintStateOf also leaves it nil where the Node has lost its record.
	Closure *marks.Closure
	// OwnCordon means that the extension has cordoned the node.
	OwnCordon bool
	// Reopened means that the node counts as closed, but takes pods for the moment.
	Reopened bool
}

// TaintStateOf reads the taint and the record.
func TaintStateOf(node *corev1.Node) TaintState { return taintStateOf(node, nil) }

// taintStateOf falls back on a copy of the record, if that was made for the taint that the Node has now.
func taintStateOf(node *corev1.Node, copied *marks.Closure) TaintState {
	var s TaintState
	for _, taint := range node.Spec.Taints {
		if taint.Key == apis.AwaitingCompletionTaintKey && s.TaintMode != Closed {
			s.TaintMode, s.TaintedAt = TaintMode(taint.Effect), lo.FromPtr(taint.TimeAdded).Time
			s.OwnCordon = taint.Value == marks.CordonedTaintValue
		}
	}
	record, err := marks.ClosureOf(node)
	if record == nil && copied != nil && copied.Since.Equal(s.TaintedAt) {
		record = copied
	} else if err != nil {
		// The deadline is unknown, so there is none until a new one has been announced.
		record = &marks.Closure{Since: s.TaintedAt}
	}
	s.OwnCordon = s.OwnCordon || record != nil && record.Cordoned
	if record != nil && !s.TaintedAt.IsZero() && record.Since.Equal(s.TaintedAt) {
		s.Reopened = s.TaintMode != Closed && !node.Spec.Unschedulable
		s.TaintMode, s.Closure = Closed, record
	}
	return s
}

// TaintModeOf is short for the first two fields of the TaintState.
func TaintModeOf(node *corev1.Node) (mode TaintMode, since time.Time) {
	s := TaintStateOf(node)
	return s.TaintMode, s.TaintedAt
}

// WaitState says how far a node is on its way out, as its jobs see it.
type WaitState string

// The stances.
const (
	WaitStateOpen     WaitState = "open"
	WaitStateSteered  WaitState = "steered"
	WaitStateClosed   WaitState = "closed"
	WaitStateDraining WaitState = "draining"
)

// WaitState returns the node's.
func (n *Node) WaitState() WaitState {
	switch {
	case n.Deleting:
		return WaitStateDraining
	case n.TaintMode == Closed:
		return WaitStateClosed
	case n.TaintMode == Steered:
		return WaitStateSteered
	default:
		return WaitStateOpen
	}
}

// HasDisruptedTaint reports whether the Node has the taint that core gives to one that is leaving.
func HasDisruptedTaint(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.MatchTaint(&v1.DisruptedNoScheduleTaint) })
}

// HasDriftedTaint reports whether the Node has the taint of --steer-from-drifted-nodes.
func HasDriftedTaint(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == apis.DriftedTaintKey })
}
