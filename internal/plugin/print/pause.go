package print

import (
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Pause is a DisruptionPause that stands.
type Pause struct {
	Name string `json:"name"`
	// NodePool is empty where all are paused, and Until is zero for a pause without an end.
	NodePool string    `json:"nodePool,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	By       string    `json:"by,omitempty"`
	Since    time.Time `json:"since"`
	Until    time.Time `json:"until,omitzero"`
	Message  string    `json:"message"`
}

// PauseOf gives a pause its JSON form.
func PauseOf(p inventory.Pause) Pause {
	return Pause{
		Name: p.Object.Name, NodePool: p.Object.Spec.NodePool, Reason: p.Object.Spec.Reason, By: p.By(), Since: p.Since.UTC(), Until: p.Until.UTC(),
		Message: explain.Sentence(decide.PauseBlocker(p)),
	}
}

// PausesOf is PauseOf for a list, and never returns nil.
func PausesOf(all []inventory.Pause) []Pause {
	return lo.Map(all, func(p inventory.Pause, _ int) Pause { return PauseOf(p) })
}

// PauseWarnings has a sentence for each pause that keeps one of the pools.
func PauseWarnings(pools ...*inventory.Pool) []string {
	return slices.Compact(slices.Sorted(slices.Values(lo.FilterMap(pools, func(pool *inventory.Pool, _ int) (string, bool) {
		if pool == nil || pool.Pause == nil {
			return "", false
		}
		return explain.Sentence(decide.PauseBlocker(*pool.Pause)), true
	}))))
}
