package status

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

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
	// NextWindow is when a window opens, or a scheduled budget that sets the pool's limit ends. NextWindowLocal is the same
	// in the window's zone.
	NextWindow      time.Time `json:"nextWindow,omitzero"`
	NextWindowLocal time.Time `json:"nextWindowLocal,omitzero"`
	Warnings        []string  `json:"warnings"`

	now time.Time
}

// rolloutProgress is there while the pool has drifted nodes, or its last turn has not recovered.
type rolloutProgress struct {
	explain.Progress
	// Turn is the domain that is being replaced.
	Turn                  string    `json:"turn,omitempty"`
	PausedUntil           time.Time `json:"pausedUntil,omitzero"`
	AwaitingRecoverySince time.Time `json:"awaitingRecoverySince,omitzero"`
}

type budgetStatus struct {
	Reason v1.DisruptionReason `json:"reason"`
	// Allowed is nil where no budget applies.
	Allowed *int `json:"allowed,omitempty"`
	Used    int  `json:"used"`
	// Until is when the scheduled budget that sets Allowed ends.
	Until time.Time `json:"until,omitzero"`
}

func poolStatusOf(pool *inventory.Pool, reports []explain.Report, decisions *decide.Decisions) poolStatus {
	row := poolStatus{
		Name: pool.Name, Replicas: pool.Spec.Replicas, Nodes: len(pool.Nodes), Budgets: budgetsOf(pool), now: decisions.Inventory.Now,
		WantedGone: lo.CountBy(reports, func(r explain.Report) bool { return r.Cause != decide.CauseNone }),
		Closed:     lo.CountBy(pool.Active, func(n *inventory.Node) bool { return n.TaintMode == inventory.Closed }),
		Draining:   lo.CountBy(pool.Nodes, func(n *inventory.Node) bool { return n.Deleting }),
		Held:       lo.CountBy(reports, func(r explain.Report) bool { return len(r.Blockers) > 0 && r.NeedsAttention() }),
		Drifted:    lo.CountBy(pool.Nodes, (*inventory.Node).DriftedWithGroup),
	}
	ends := lo.Map(row.Budgets, func(b budgetStatus, _ int) time.Time { return b.Until })
	next := lo.Earliest(lo.Compact(append(ends, pool.RolloutOpens, pool.ConsolidationOpens))...)
	if row.Drifted > 0 || decisions.RecoveryOf(pool) != nil {
		row.Rollout = rolloutOf(pool, reports, decisions)
		next = lo.CoalesceOrEmpty(lo.Latest(pool.RolloutOpens, row.Budgets[0].Until), next)
	}
	if row.NextWindow = next.UTC(); next.Location() != time.UTC {
		row.NextWindowLocal = next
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

func rolloutOf(pool *inventory.Pool, reports []explain.Report, decisions *decide.Decisions) *rolloutProgress {
	progress := rolloutProgress{Progress: explain.ProgressOf(pool), AwaitingRecoverySince: lo.FromPtr(decisions.RecoveryOf(pool)).Since.UTC()}
	for _, r := range reports {
		if i := slices.IndexFunc(r.Blockers, func(b decide.Blocker) bool { return b.Reason == apis.ReasonRolloutPaused }); i >= 0 {
			progress.PausedUntil = r.Blockers[i].Until.UTC()
		}
	}
	if turn := decisions.Turns[pool.UID]; turn != nil && turn.Ended.IsZero() && pool.Keys.Rollout.DomainLabel != "" {
		progress.Turn = cmp.Or(turn.Value, turn.Group, "unlabeled")
	}
	return &progress
}
