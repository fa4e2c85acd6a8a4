package marks

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// Turn is the record on a NodePool of its rollout's present or last turn: one domain's or, without a label, one batch's.
type Turn struct {
	// Label is the rollout-domain-label under which the turn began.
	Label string `json:"label,omitempty"`
	Domain
	Since time.Time `json:"since"`
	// Ended is when the turn's last old NodeClaim was found gone. The pause counts from it.
	Ended time.Time `json:"ended,omitzero"`

	// Size is how many nodes a batch takes. Of those, Begun are closed or being replaced, and Done have gone.
	Size  int         `json:"size,omitempty"`
	Begun []types.UID `json:"begun,omitempty"`
	Done  int         `json:"done,omitempty"`
}

// Domain is a part of a pool that has a turn to itself. The zero value is for the nodes without the label.
type Domain struct {
	// Value is the label's.
	Value string `json:"value,omitempty"`
	// Group names a group whose members differ in it.
	Group string `json:"group,omitempty"`
}

// TurnOf reads the record, which is nil where there is none.
func TurnOf(pool *v1.NodePool) (*Turn, error) {
	turn, err := read[Turn](pool, RolloutAnnotationKey)
	if turn != nil && (turn.Since.IsZero() || turn.Label == "" && turn.Size < 1 || turn.Done < 0) {
		return nil, fmt.Errorf("reading %s on %s, it has no usable start and size", RolloutAnnotationKey, pool.Name)
	}
	return turn, err
}

// SetTurn writes the record, or removes it for nil.
func SetTurn(pool *v1.NodePool, turn *Turn) { set(pool, RolloutAnnotationKey, encode(turn)) }

// TurnPatch is a merge patch that does the same to a stored NodePool. It is nil if the pool has that record already.
func TurnPatch(pool *v1.NodePool, turn *Turn) []byte {
	if encode(turn) == pool.Annotations[RolloutAnnotationKey] {
		return nil
	}
	return annotationPatch(pool, RolloutAnnotationKey, encode(turn))
}
