package status

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// journal holds the last decision that was logged for each NodeClaim.
type journal map[types.UID]logged

type logged struct {
	cause    decide.Cause
	step     decide.Step
	blockers []apis.Reason
}

// log writes a line for each decision that has changed, and returns the new journal. A node that is simply kept when it
// is first seen gets none, so neither a restart nor a scale-up fills the log.
func (j journal) log(ctx context.Context, reports []explain.Report) journal {
	next := make(journal, len(reports))
	for _, r := range reports {
		now := logged{cause: r.Cause, step: r.Step, blockers: r.BlockerReasons()}
		before, known := j[r.Node.Claim.UID]
		if !known {
			before = logged{cause: decide.CauseNone, step: decide.Keep, blockers: now.blockers}
		}
		if before.cause != now.cause || before.step != now.step || !slices.Equal(before.blockers, now.blockers) {
			log.FromContext(ctx).Info("decision changed", "node", r.Node.Name(), "nodeClaim", r.Node.Claim.Name, "pool", r.Node.Claim.Labels[v1.NodePoolLabelKey],
				"cause", cmp.Or(string(r.Cause), "None"), "step", string(r.Step), "blockers", now.blockers)
		}
		next[r.Node.Claim.UID] = now
	}
	return next
}
