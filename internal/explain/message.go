package explain

import (
	"fmt"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/words"
)

const (
	maxNames        = 3
	maxMessageBytes = 1024
	ellipsis        = "..."
)

var causeWords = map[decide.Cause]string{
	decide.CauseScaledDown: "scaled down", decide.CauseDrifted: "drifted", decide.CauseEmpty: "empty", decide.CauseUnderutilized: "underused",
	decide.CauseExpired: "expired", decide.CauseUnhealthy: "unhealthy", decide.CauseDeleted: "deleted",
	decide.CauseAged: "past replace-after", decide.CauseRequested: "replacement requested", decide.CauseInterrupted: "interrupted",
}

// CauseWords says why the node is wanted gone, and is empty if it is not.
func (r Report) CauseWords() string { return causeWords[r.Cause] }

// Situation says whether the node is wanted gone, draining or NotReady. It is empty for a node that is simply in use.
func (r Report) Situation() string {
	var sentences []string
	switch n := r.Node; {
	case r.Cause == decide.CauseNone:
	case n.Deleting:
		sentences = append(sentences, fmt.Sprintf("Draining since %s: %s.", words.Time(n.LeavingSince), r.CauseWords()))
	case r.Cause == decide.CauseDrifted && n.Drifted() && n.Due == inventory.NotDue:
		sentences = append(sentences, fmt.Sprintf("Wanted gone: drifted since %s.", words.Time(n.DriftedAt)))
	case r.Cause == decide.CauseAged && n.Drifted():
		sentences = append(sentences, fmt.Sprintf("Wanted gone: past replace-after since %s.", words.Time(n.DriftedAt)))
	case r.Cause == decide.CauseAged, r.Cause == decide.CauseRequested && n.Due != inventory.DueByRequest:
		sentences = append(sentences, fmt.Sprintf("Wanted gone with its group: %s.", r.CauseWords()))
	case r.Cause == decide.CauseDrifted:
		sentences = append(sentences, "Wanted gone: its group has drifted.")
	default:
		sentences = append(sentences, fmt.Sprintf("Wanted gone: %s.", r.CauseWords()))
	}
	if r.notReady() {
		sentences = append(sentences, "The node is NotReady.")
	}
	return strings.Join(sentences, " ")
}

// ExpiresAt returns when core deletes the node for its age. It is zero for a node that never expires, or is draining
// already.
func (r Report) ExpiresAt() time.Time {
	if r.Node == nil || r.Node.Deleting {
		return time.Time{}
	}
	return r.Node.ExpiresAt()
}

// Remark is what there is to say of a node without a blocker.
func (r Report) Remark() string { return r.remark }

// Message gives the situation, every blocker and the expiry in at most 1 KiB, and is the same for the same state. Long
// names make way for counts before any blocker is cut.
func (r Report) Message() string {
	var expiry string
	if at := r.ExpiresAt(); !at.IsZero() {
		expiry = " The node expires at " + words.Time(at) + "."
	}
	var message string
	situation, room := r.Situation(), maxMessageBytes-len(expiry)
	for names := maxNames; names >= 0; names-- {
		body := r.remark
		if len(r.Blockers) > 0 {
			body = strings.Join(lo.Map(r.Blockers, func(b decide.Blocker, _ int) string { return render(b, names) }), " ")
		}
		if message = strings.TrimPrefix(situation+" "+body, " "); len(message) <= room {
			return message + expiry
		}
	}
	return cut(message, room) + expiry
}

// Gist returns a text that is the same for two reports that differ only in which jobs run on a node that nothing wants
// gone. It is empty for any other node.
func (r Report) Gist() string {
	if r.Cause != decide.CauseNone || r.Node == nil || !r.Node.Waiting() {
		return ""
	}
	jobs := lo.Keyify(lo.Map(r.Node.Completing, func(pod *corev1.Pod, _ int) types.UID { return pod.UID }))
	r.Blockers = lo.Map(r.Blockers, func(b decide.Blocker, _ int) decide.Blocker {
		b.Sentence = lo.Map(b.Sentence, func(c decide.Clause, _ int) decide.Clause {
			// A list of nodes can be as long as the pool, and has no job in it.
			if len(c.Objects) == 0 || c.Objects[0].Kind != "Pod" {
				return c
			}
			c.Objects = lo.Reject(c.Objects, func(o decide.Object, _ int) bool { return lo.HasKey(jobs, o.GetUID()) })
			c.WithKind = c.WithKind && len(c.Objects) > 0
			return c
		})
		return b
	})
	return string(r.Reason) + r.Message()
}

func cut(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return strings.ToValidUTF8(text[:bytes-len(ellipsis)], "") + ellipsis
}

// Sentence is one blocker's part of the message.
func Sentence(b decide.Blocker) string { return render(b, maxNames) }

func render(b decide.Blocker, names int) string {
	var sentence strings.Builder
	for _, c := range b.Sentence {
		sentence.WriteString(c.Words)
		if c.WithKind && names > 0 {
			sentence.WriteString(c.Objects[0].Kind + " ")
		}
		sentence.WriteString(list(c.Objects, names))
	}
	// A rule may quote a stored record, a label or another program's error.
	return words.Printable(strings.TrimSuffix(sentence.String(), ".")) + "."
}

func list(objects []decide.Object, names int) string {
	switch {
	case len(objects) == 0:
		return ""
	case names == 0:
		return words.Count(len(objects), objects[0].Kind)
	}
	return words.Some(objects, names)
}
