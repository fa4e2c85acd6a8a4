package marks

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// CordonedTaintValue is the value of the awaiting-completion taint beside the extension's own cordon. The record says so
// too, but a tool can wipe that before the ledger has stored its copy.
const CordonedTaintValue = "cordoned"

// Closure is the record on a closed Node. It is written in one patch with the taint and the cordon.
type Closure struct {
	// Since equals the taint's timeAdded. A record with another time is left over from an earlier closing.
	Since time.Time `json:"since"`
	// Wait is the max-completion-wait that Deadline follows from. Both are absent for "Never".
	Wait     *metav1.Duration `json:"wait,omitempty"`
	Deadline time.Time        `json:"deadline,omitzero"`
	// PausedAt is when a pause stopped the clock. The time that was left then counts anew once that has ended.
	PausedAt time.Time `json:"pausedAt,omitzero"`
	// Cordoned means that the cordon is the extension's own, and so may be lifted.
	Cordoned bool `json:"cordoned,omitempty"`
	// ForeignDaemonSet means that the taint would shut out a DaemonSet of another API group than apps.
	ForeignDaemonSet bool `json:"foreignDaemonSet,omitempty"`
}

// ClosureOf reads the record, which is nil where there is none.
func ClosureOf(node *corev1.Node) (*Closure, error) {
	closure, err := read[Closure](node, ClosedAnnotationKey)
	if closure != nil && (closure.Wait == nil) != closure.Deadline.IsZero() {
		return nil, fmt.Errorf("reading %s on %s, it has only one of wait and deadline", ClosedAnnotationKey, node.Name)
	}
	return closure, err
}

// SetClosure writes the record, or removes it for nil.
func SetClosure(node *corev1.Node, closure *Closure) {
	set(node, ClosedAnnotationKey, encode(closure))
}

// ClosureFrom reads the copy in a NodeRemoval. With only one of wait and deadline it has no deadline.
func ClosureFrom(copied *v1alpha1.Closure) *Closure {
	closure := &Closure{Since: copied.Since.UTC(), Cordoned: copied.Cordoned, ForeignDaemonSet: copied.ForeignDaemonSet}
	if copied.Wait != nil && !copied.Deadline.IsZero() {
		closure.Wait, closure.Deadline = new(*copied.Wait), copied.Deadline.UTC()
		closure.PausedAt = timeFrom(copied.PausedAt)
	}
	return closure
}

// Copy returns the closure in the form that a NodeRemoval has.
func (c *Closure) Copy() *v1alpha1.Closure {
	copied := &v1alpha1.Closure{Since: metav1.NewTime(c.Since), Cordoned: c.Cordoned, ForeignDaemonSet: c.ForeignDaemonSet}
	if c.Wait != nil {
		copied.Wait, copied.Deadline = new(*c.Wait), new(metav1.NewTime(c.Deadline))
		copied.PausedAt = storedTime(c.PausedAt)
	}
	return copied
}
