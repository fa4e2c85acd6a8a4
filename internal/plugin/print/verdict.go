package print

import (
	"cmp"
	"strings"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// BadKeyWarnings has a sentence for each of the pool's unusable keys.
func BadKeyWarnings(pool *inventory.Pool) []string {
	return lo.Map(pool.Keys.Problems, func(problem keys.Problem, _ int) string { return explain.BadKey(pool, problem) + "." })
}

// Verdict says what keeps one node.
type Verdict struct {
	Machine
	NodePool string                 `json:"nodePool"`
	Status   metav1.ConditionStatus `json:"status"`
	Reason   apis.Reason            `json:"reason"`
	Message  string                 `json:"message"`
	Since    time.Time              `json:"since,omitzero"`
	Blockers []Blocker              `json:"blockers"`
	// ControllerMessage is the condition's, where it has more to say for the same reason.
	ControllerMessage string `json:"controllerMessage,omitempty"`
	// Cause is why the node is wanted gone, if it is.
	Cause     decide.Cause `json:"cause,omitempty"`
	Draining  bool         `json:"draining,omitempty"`
	NotReady  bool         `json:"notReady,omitempty"`
	ExpiresAt time.Time    `json:"expiresAt,omitzero"`
	// ReplaceAt is when the pool's replace-after takes the node.
	ReplaceAt time.Time `json:"replaceAt,omitzero"`

	Situation, CauseWords, Remark string `json:"-"`
}

// Blocker is one thing that keeps a node.
type Blocker struct {
	Reason  apis.Reason   `json:"reason"`
	Message string        `json:"message"`
	Objects []Described   `json:"objects"`
	Since   time.Time     `json:"since,omitzero"`
	Until   time.Time     `json:"until,omitzero"`
	WayOut  decide.WayOut `json:"wayOut"`

	// Unlisted counts the objects that Objects leaves out.
	Unlisted int `json:"-"`

	brief string
	// routine keeps the reason out of the table, unless it is the first.
	routine bool
}

// Note is about a key that does not do what it seems to.
type Note struct {
	Object  Reference `json:"object"`
	Message string    `json:"message"`
}

// NoteOf gives a note its JSON form.
func NoteOf(n explain.Note) Note {
	return Note{Object: ReferenceTo(n.Object.Kind, n.Object), Message: n.Message}
}

// CompareVerdicts orders verdicts by pool, and then by node.
func CompareVerdicts(x, y Verdict) int {
	return cmp.Or(cmp.Compare(x.NodePool, y.NodePool), cmp.Compare(x.DisplayName(), y.DisplayName()))
}

// ManagedVerdict is VerdictOf with what the node's NodeClaim adds.
func ManagedVerdict(report explain.Report) Verdict {
	n := report.Node
	v := VerdictOf(MachineOf(n), report)
	v.NodePool = n.Claim.Labels[v1.NodePoolLabelKey]
	if !n.Deleting {
		v.ReplaceAt = n.ReplaceAt.UTC()
	}
	switch condition := lo.FromPtr(inventory.Condition(n.Claim, apis.ConditionTypeDisruptionBlocked)); {
	case condition.Reason == string(v.Reason):
		v.Since = lo.CoalesceOrEmpty(report.Since(v.Reason), condition.LastTransitionTime.Time).UTC()
		v.ControllerMessage = lo.Ternary(condition.Message == v.Message, "", condition.Message)
	case condition.Reason == string(apis.ReasonRolloutStuck) && v.Reason == apis.ReasonAwaitingRolloutTurn:
		// The turn may be stuck on what only the controller sees, such as launches that fail.
		v.ControllerMessage = condition.Message
	}
	return v
}

// VerdictOf gives a report its JSON form.
func VerdictOf(m Machine, report explain.Report) Verdict {
	v := Verdict{
		Machine: m, Status: report.Status(), Reason: report.Reason, Message: report.Message(),
		Cause: report.Cause, ExpiresAt: report.ExpiresAt().UTC(), Situation: report.Situation(), CauseWords: report.CauseWords(), Remark: report.Remark(),
		Blockers: lo.Map(report.Blockers, func(b decide.Blocker, _ int) Blocker {
			return Blocker{
				Reason: b.Reason, Message: explain.Sentence(b), Since: report.Since(b.Reason).UTC(), Until: b.Until.UTC(), WayOut: b.WayOut,
				Objects:  lo.Map(b.Objects, func(o decide.Object, _ int) Described { return Describe(o.Kind, o.Object) }),
				Unlisted: b.Unlisted, brief: b.Brief, routine: b.Routine && b.Reason != apis.ReasonAwaitingCompletion,
			}
		}),
	}
	if n := report.Node; n != nil {
		v.Draining, v.NotReady = n.Deleting, n.Initialized && !n.Ready
	}
	return v
}

// Detail is the node's state, the first blocker in brief, and the other reasons that would still hold the node without it.
func (v Verdict) Detail() string {
	parts := lo.Compact([]string{strings.Join(lo.Compact([]string{
		v.CauseWords, lo.Ternary(v.Draining, "draining", ""), lo.Ternary(v.NotReady, "NotReady", ""),
	}), ", ")})
	if len(v.Blockers) == 0 {
		return strings.Join(append(parts, lo.Ellipsis(v.Remark, MaxDetailRunes)), "; ")
	}
	parts = append(parts, lo.Ellipsis(v.Blockers[0].brief, MaxDetailRunes))
	others := lo.Uniq(lo.FilterMap(v.Blockers, func(b Blocker, _ int) (string, bool) { return string(b.Reason), b.Reason != v.Reason && !b.routine }))
	if len(others) > 0 {
		parts = append(parts, "also "+strings.Join(others, ", "))
	}
	return strings.Join(parts, "; ")
}
