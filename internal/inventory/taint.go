package inventory

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/keys"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Admission says how a node takes new pods. Its values are the effects of the awaiting-completion taint.
type Admission corev1.TaintEffect

// The states of the taint.
const (
	Open    Admission = ""
	Steered           = Admission(corev1.TaintEffectPreferNoSchedule)
	Closed            = Admission(corev1.TaintEffectNoSchedule)
)

// AdmissionOf reads the taint. The time is zero for an open node, and for a taint that someone added by hand.
func AdmissionOf(node *corev1.Node) (admission Admission, since time.Time) {
	for _, taint := range node.Spec.Taints {
		if taint.Key == apis.AwaitingCompletionTaintKey && admission != Closed {
			admission, since = Admission(taint.Effect), time.Time{}
			if taint.TimeAdded != nil {
				since = taint.TimeAdded.Time
			}
		}
	}
	return admission, since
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

// Deadline returns when the pods of a node that closed at the given time lose their protection. Zero means never.
func Deadline(closedAt time.Time, pool keys.Pool, claim *v1.NodeClaim) time.Time {
	var wait *time.Duration
	if pool.MaxCompletionWait != nil {
		wait = pool.MaxCompletionWait.Duration
	} else if claim.Spec.TerminationGracePeriod != nil {
		wait = &claim.Spec.TerminationGracePeriod.Duration
	}
	if wait == nil || closedAt.IsZero() {
		return time.Time{}
	}
	return closedAt.Add(*wait)
}

// Passed reports whether there is a deadline and it has come.
func Passed(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }
