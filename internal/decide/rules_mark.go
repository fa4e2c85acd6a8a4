package decide

import (
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

const correctMark WayOut = `Set karpenter.sh/remove to "true" on the marked node. Taking the key off lets the pool choose another node.`

// unusableMark reports the node for which a static pool keeps a share of its surplus without knowing whether it should go.
func unusableMark(s subject) []Blocker {
	if !s.MarkUnusable() || s.cycle.pools[s.Pool].short == 0 {
		return nil
	}
	return []Blocker{{
		Reason: apis.ReasonInvalidConfiguration, Brief: apis.RemoveAnnotationKey, Objects: []Object{nodeObject(s.MarkedBy)},
		WayOut: correctMark, Lasting: true,
		Sentence: []Clause{say(`%s on %s is neither "true" nor "false", so NodePool %s gives up neither that node nor another in its place`,
			apis.RemoveAnnotationKey, s.MarkedBy.Name(), s.Pool.Name)},
	}}
}
