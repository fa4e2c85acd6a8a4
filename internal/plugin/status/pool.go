package status

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// poolStatus is one pool's row. A node can be in several of the counts.
type poolStatus struct {
	Name       string                 `json:"name"`
	Controller cluster.ControllerKind `json:"controller"`
	Replicas   *int64                 `json:"replicas,omitempty"`
	Nodes      int                    `json:"nodes"`
	WantedGone int                    `json:"wantedGone"`
	Closed     int                    `json:"closed"`
	Draining   int                    `json:"draining"`
	// Held counts the nodes that why lists with a blocker.
	Held int `json:"held"`
	// Drifted counts all that drift is to replace, also for their age, on request or with their group.
	Drifted int              `json:"drifted"`
	Rollout *rolloutProgress `json:"rollout,omitempty"`
	Budgets []budgetStatus   `json:"budgets"`
	// NextWindow is when a scheduled budget that sets the pool's limit ends.
	NextWindow time.Time `json:"nextWindow,omitzero"`
	Warnings   []string  `json:"warnings"`

	now time.Time
}

// rolloutProgress is there while the pool has drifted nodes.
type rolloutProgress struct {
	// UpToDate counts the initialized nodes that are not to be replaced, Underway the old ones that are leaving, and Left the others.
	UpToDate int `json:"upToDate"`
	Underway int `json:"underway"`
	Left     int `json:"left"`
	// Turn is the domain that is being replaced.
	Turn        string    `json:"turn,omitempty"`
	PausedUntil time.Time `json:"pausedUntil,omitzero"`
}

type budgetStatus struct {
	Reason v1.DisruptionReason `json:"reason"`
	// Allowed is nil where no budget applies.
	Allowed *int `json:"allowed,omitempty"`
	Used    int  `json:"used"`
	// Until is when the scheduled budget that sets Allowed ends.
	Until time.Time `json:"until,omitzero"`
}

func poolStatusOf(pool *inventory.Pool, reports []explain.Report, turn *marks.Turn, now time.Time) poolStatus {
	row := poolStatus{
		Name: pool.Name, Replicas: pool.Spec.Replicas, Nodes: len(pool.Nodes), Budgets: budgetsOf(pool), now: now,
		WantedGone: lo.CountBy(reports, func(r explain.Report) bool { return r.Cause != decide.CauseNone }),
		Closed:     lo.CountBy(pool.Active, func(n *inventory.Node) bool { return n.TaintMode == inventory.Closed }),
		Draining:   lo.CountBy(pool.Nodes, func(n *inventory.Node) bool { return n.Deleting }),
		Held:       lo.CountBy(reports, func(r explain.Report) bool { return len(r.Blockers) > 0 && r.NeedsAttention() }),
		Drifted:    lo.CountBy(pool.Nodes, (*inventory.Node).DriftedWithGroup),
	}
	row.NextWindow = lo.Earliest(lo.Compact(lo.Map(row.Budgets, func(b budgetStatus, _ int) time.Time { return b.Until }))...)
	if row.Drifted > 0 {
		row.Rollout = rolloutOf(pool, reports, turn)
		row.NextWindow = lo.CoalesceOrEmpty(row.Budgets[0].Until, row.NextWindow)
	}
	return row
}

// budgetsOf returns the pool's budgets. That for drift comes first, and is the only one that a static pool uses.
func budgetsOf(pool *inventory.Pool) []budgetStatus {
	reasons := []v1.DisruptionReason{v1.DisruptionReasonDrifted, v1.DisruptionReasonEmpty, v1.DisruptionReasonUnderutilized}
	return lo.Map(reasons[:lo.Ternary(pool.Static(), 1, len(reasons))], func(reason v1.DisruptionReason, _ int) budgetStatus {
		b := pool.Budget(reason)
		return budgetStatus{
			Reason: reason, Allowed: lo.Ternary(b.Allowed == math.MaxInt32, nil, &b.Allowed), Used: len(b.UsedBy), Until: lo.FromPtr(pool.Window(reason)).End.UTC(),
		}
	})
}

func rolloutOf(pool *inventory.Pool, reports []explain.Report, turn *marks.Turn) *rolloutProgress {
	var progress rolloutProgress
	for _, r := range reports {
		switch n := r.Node; {
		case n.DriftedWithGroup() && n.Leaving():
			progress.Underway++
		case n.DriftedWithGroup():
			progress.Left++
		case n.Initialized && !n.Leaving():
			progress.UpToDate++
		}
		if i := slices.IndexFunc(r.Blockers, func(b decide.Blocker) bool { return b.Reason == apis.ReasonRolloutPaused }); i >= 0 {
			progress.PausedUntil = r.Blockers[i].Until.UTC()
		}
	}
	if turn != nil && turn.Ended.IsZero() && pool.Keys.Rollout.DomainLabel != "" {
		progress.Turn = cmp.Or(turn.Value, turn.Group, "unlabeled")
	}
	return &progress
}
