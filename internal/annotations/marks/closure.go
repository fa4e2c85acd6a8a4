package marks

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Closure is the record on a closed Node. It is written in one patch with the taint and the cordon.
type Closure struct {
	// Since equals the taint's timeAdded. A record with another time is left over from an earlier closing.
	Since time.Time `json:"since"`
	// Wait is the max-completion-wait that Deadline follows from. Both are absent for "Never".
	Wait     *metav1.Duration `json:"wait,omitempty"`
	Deadline time.Time        `json:"deadline,omitzero"`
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
