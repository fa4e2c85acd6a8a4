package explain

import (
	"strings"
	"time"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Beside DisruptionBlocked, a NodeClaim has one condition for each reason that keeps it. That gives each its own start
// time, which outlasts a restart, and it is how the plugin learns what only the controller can know.

const (
	// The reasons of such a condition: whether decide.Blocker.Routine holds of all its blockers.
	storedRoutine, storedBlocking = "Routine", "Blocking"
	// wayOutLabel separates a stored sentence from its way out.
	wayOutLabel = "\nWay out: "
)

// OwnsCondition reports whether the extension writes a NodeClaim's conditions of that type.
func OwnsCondition(conditionType string) bool {
	return conditionType == apis.ConditionTypeDisruptionBlocked || conditionType == apis.ConditionTypeScaledDown ||
		strings.HasPrefix(conditionType, apis.ConditionTypeBlockerPrefix)
}

// Conditions returns the conditions that the NodeClaim should have beside DisruptionBlocked.
func (r Report) Conditions(now time.Time) []status.Condition {
	conditions := r.blockerConditions(now)
	// Core records why it removes a node, but not why a static pool does.
	if r.Cause == decide.CauseScaledDown && r.Node.Deleting {
		conditions = append(conditions, status.Condition{
			Type: apis.ConditionTypeScaledDown, Status: metav1.ConditionTrue, Reason: apis.ConditionTypeScaledDown, LastTransitionTime: metav1.NewTime(r.Node.LeavingSince),
		})
	}
	return conditions
}

// blockerConditions returns a condition for each reason. Its message is empty where the plugin can work it out.
func (r Report) blockerConditions(now time.Time) []status.Condition {
	return lo.Map(r.BlockerReasons(), func(reason apis.Reason, _ int) status.Condition {
		c := status.Condition{
			Type: apis.ConditionTypeBlockerPrefix + string(reason), Status: metav1.ConditionTrue, Reason: storedRoutine,
			LastTransitionTime: metav1.NewTime(lo.CoalesceOrEmpty(r.Since(reason), now)),
		}
		for _, b := range r.Blockers {
			if b.Reason == reason && !b.Routine {
				c.Reason = storedBlocking
			}
			if b.Reason == reason && b.Observed && c.Message == "" {
				c.Message = cut(Sentence(b), maxMessageBytes) + lo.Ternary(b.WayOut == "", "", wayOutLabel+string(b.WayOut))
			}
		}
		return c
	})
}

// Since is when a reason began to keep the node. It is zero until the controller has written that down.
func (r Report) Since(reason apis.Reason) time.Time {
	if r.Node == nil {
		return time.Time{}
	}
	if own := inventory.Condition(r.Node.Claim, apis.ConditionTypeBlockerPrefix+string(reason)); own != nil {
		return own.LastTransitionTime.Time
	}
	return time.Time{}
}

// StoredBlockers reads back the blockers that only the controller can know.
func StoredBlockers(claim *v1.NodeClaim) []decide.Blocker {
	var found []decide.Blocker
	for _, c := range claim.Status.Conditions {
		reason, isBlocker := strings.CutPrefix(c.Type, apis.ConditionTypeBlockerPrefix)
		if !isBlocker || c.Message == "" {
			continue
		}
		sentence, wayOut, _ := strings.Cut(c.Message, wayOutLabel)
		sentence = words.Printable(sentence)
		found = append(found, decide.Blocker{
			Reason: apis.Reason(reason), Brief: sentence, Sentence: []decide.Clause{{Words: sentence}},
			WayOut: decide.WayOut(words.Printable(wayOut)), Routine: c.Reason == storedRoutine, Observed: true,
		})
	}
	return found
}
