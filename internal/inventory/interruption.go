package inventory

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// Interruption is what a provider has said of a machine whose NodeClaim it has deleted.
type Interruption int

// The interruptions, from the least urgent to the most.
const (
	NotInterrupted Interruption = iota
	// InterruptionAnnounced is for a notice that may leave days, such as that of a scheduled change.
	InterruptionAnnounced
	// InterruptionImminent means that the cloud is about to take the machine, or has stopped it.
	InterruptionImminent
)

// terminatingReason is also what the AWS provider says of Karpenter's own termination, once the cloud reports that back.
const terminatingReason = "InstanceTerminating"

// interruptionsByReason has the events that the AWS provider gives a NodeClaim. Nothing else tells its delete from a user's.
var interruptionsByReason = map[string]Interruption{
	"SpotInterrupted": InterruptionImminent, "CapacityReservationInstanceInterrupted": InterruptionImminent,
	"InstanceStopping": InterruptionImminent, terminatingReason: InterruptionImminent,
	"TerminatingOnInterruption": InterruptionAnnounced,
}

// InterruptionIn reads one event. Core's own change of the condition InstanceTerminating is a Normal event of that reason.
func InterruptionIn(e *corev1.Event) Interruption {
	if e.InvolvedObject.Kind != "NodeClaim" || e.Type == corev1.EventTypeNormal {
		return NotInterrupted
	}
	return interruptionsByReason[e.Reason]
}

// Interruptions is what the provider's events say. The zero value is for none.
type Interruptions struct {
	// byClaim is keyed by the NodeClaim's UID.
	byClaim map[types.UID][]*corev1.Event
	// Unread means that the events could not be read, so that any deleted node may have been interrupted.
	Unread bool
}

// InterruptionsIn takes events of any kind.
func InterruptionsIn(events []*corev1.Event) Interruptions {
	return Interruptions{byClaim: lo.GroupBy(events, func(e *corev1.Event) types.UID { return e.InvolvedObject.UID })}
}

// For returns the NodeClaim's most urgent notice.
func (i Interruptions) For(claim *v1.NodeClaim) Interruption {
	ownDoing := IsTrue(claim, v1.ConditionTypeDrained) || IsTrue(claim, v1.ConditionTypeInstanceTerminating)
	return lo.Max(lo.FilterMap(i.byClaim[claim.UID], func(e *corev1.Event, _ int) (Interruption, bool) {
		return InterruptionIn(e), !ownDoing || e.Reason != terminatingReason
	}))
}
