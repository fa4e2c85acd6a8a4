package blockers

import (
	"fmt"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/words"
)

const (
	maxNames        = 3
	maxMessageBytes = 1024
	ellipsis        = "..."
)

// clause is some words and then, perhaps, a list of objects. The list is kept apart so that it can be shortened.
type clause struct {
	words   string
	objects []Object
	// withKind puts the kind before the names. A count has it anyway.
	withKind bool
}

func say(format string, args ...any) clause { return clause{words: fmt.Sprintf(format, args...)} }

func (c clause) naming(objects []Object) clause {
	c.objects = objects
	return c
}

// Message gives every blocker in at most 1 KiB, and is the same for the same state. Long names make way for counts
// before any blocker is cut.
func (r Report) Message() string {
	if len(r.Blockers) == 0 {
		return r.remark
	}
	var message string
	for names := maxNames; names >= 0; names-- {
		message = strings.Join(lo.Map(r.Blockers, func(b Blocker, _ int) string { return b.render(names) }), " ")
		if len(message) <= maxMessageBytes {
			return message
		}
	}
	return strings.ToValidUTF8(message[:maxMessageBytes-len(ellipsis)], "") + ellipsis
}

// Message is the blocker's own sentence.
func (b Blocker) Message() string { return b.render(maxNames) }

func (b Blocker) render(names int) string {
	var sentence strings.Builder
	for _, c := range b.clauses {
		sentence.WriteString(c.words)
		if c.withKind && names > 0 {
			sentence.WriteString(c.objects[0].Kind + " ")
		}
		sentence.WriteString(list(c.objects, names))
	}
	return strings.TrimSuffix(sentence.String(), ".") + "."
}

func list(objects []Object, names int) string {
	switch {
	case len(objects) == 0:
		return ""
	case names == 0:
		return words.Count(len(objects), objects[0].Kind)
	}
	return words.Some(objects, names)
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
