package explain

import (
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Progress is how far a pool's rollout has come.
type Progress struct {
	// UpToDate counts the initialized nodes that are not to be replaced, Underway the old ones that are leaving, and Left the others.
	UpToDate int `json:"upToDate"`
	Underway int `json:"underway"`
	Left     int `json:"left"`
}

// ProgressOf counts a pool's nodes.
func ProgressOf(pool *inventory.Pool) (p Progress) {
	for _, n := range pool.Nodes {
		switch {
		case n.DriftedWithGroup() && n.Leaving():
			p.Underway++
		case n.DriftedWithGroup():
			p.Left++
		case n.Initialized && !n.Leaving():
			p.UpToDate++
		}
	}
	return p
}
