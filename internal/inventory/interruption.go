package inventory

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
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

// interruptionsByReason has the events that the AWS provider gives a NodeClaim. Nothing else tells its delete from a user's.
var interruptionsByReason = map[string]Interruption{
	"SpotInterrupted": InterruptionImminent, "CapacityReservationInstanceInterrupted": InterruptionImminent,
	"InstanceStopping": InterruptionImminent, "InstanceTerminating": InterruptionImminent,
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
	// ByClaim is keyed by the NodeClaim's UID.
	ByClaim map[types.UID]Interruption
	// Unread means that the events could not be read, so that any deleted node may have been interrupted.
	Unread bool
}

// InterruptionsIn keeps the most urgent notice for each NodeClaim.
func InterruptionsIn(events []*corev1.Event) Interruptions {
	found := Interruptions{ByClaim: map[types.UID]Interruption{}}
	for _, e := range events {
		found.ByClaim[e.InvolvedObject.UID] = max(found.ByClaim[e.InvolvedObject.UID], InterruptionIn(e))
	}
	return found
}
