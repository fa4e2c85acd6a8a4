package inventory

import (
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpenter-scaledown/scaledown/internal/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Admission says how a node takes new pods. Its values are the usual effects of the awaiting-completion taint.
type Admission corev1.TaintEffect

// The states of the taint.
const (
	Open    Admission = ""
	Steered           = Admission(corev1.TaintEffectPreferNoSchedule)
	Closed            = Admission(corev1.TaintEffectNoSchedule)
)

// TaintState is what the taint and the record beside it say about a Node.
type TaintState struct {
	Admission Admission
	// TaintedAt is when the node was steered or closed. It is zero for a taint that someone added by hand.
	TaintedAt time.Time
	// Closure is nil unless the node is closed. It is also nil where an earlier release closed it, which kept no record.
	Closure *marks.Closure
	// OwnCordon means that the extension has cordoned the node.
	OwnCordon bool
	// Reopened means that the node counts as closed, but takes pods for the moment.
	Reopened bool
}

// TaintStateOf reads the taint and the record.
func TaintStateOf(node *corev1.Node) TaintState {
	var s TaintState
	for _, taint := range node.Spec.Taints {
		if taint.Key == apis.AwaitingCompletionTaintKey && s.Admission != Closed {
			s.Admission, s.TaintedAt = Admission(taint.Effect), lo.FromPtr(taint.TimeAdded).Time
		}
	}
	record, err := marks.ClosureOf(node)
	if err != nil {
		// The deadline is unknown, so there is none until a new one has been announced.
		record = &marks.Closure{Since: s.TaintedAt}
	}
	s.OwnCordon = record != nil && record.Cordoned
	if record != nil && !s.TaintedAt.IsZero() && record.Since.Equal(s.TaintedAt) {
		s.Reopened = s.Admission != Closed && !node.Spec.Unschedulable
		s.Admission, s.Closure = Closed, record
	}
	return s
}

// AdmissionOf is short for the first two fields of the TaintState.
func AdmissionOf(node *corev1.Node) (admission Admission, since time.Time) {
	s := TaintStateOf(node)
	return s.Admission, s.TaintedAt
}

// Stance says how far a node is on its way out, as its jobs see it.
type Stance string

// The stances.
const (
	StanceOpen     Stance = "open"
	StanceSteered  Stance = "steered"
	StanceClosed   Stance = "closed"
	StanceDraining Stance = "draining"
)

// Stance returns the node's.
func (n *Node) Stance() Stance {
	switch {
	case n.Deleting:
		return StanceDraining
	case n.Admission == Closed:
		return StanceClosed
	case n.Admission == Steered:
		return StanceSteered
	default:
		return StanceOpen
	}
}
