package scenario

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	"go.yaml.in/yaml/v3"

	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// These keep the answer to a file of the wrong kind readable.
const (
	maxProblems     = 10
	maxKeyShown     = 80
	maxPathShown    = 200
	maxMessageShown = 400
)

// lineBreaks, in a key or in a library's error, would part a problem from its place.
var lineBreaks = regexp.MustCompile(`\s*[\r\n]\s*`)

// source gathers the problems of one file, so that its author sees them together.
type source struct {
	file     string
	problems []error
	warnings []string
	// stopped says that no more problems will be shown, so the rest of the file need not be read.
	stopped bool
}

// place is where a value lies in its parent. Its path is spelled out only for a message, since it may be long.
type place struct {
	parent *place
	// key is nil for an element of a list.
	key   *yaml.Node
	index int
}

func (p *place) path() string {
	var parts []string
	for ; p != nil; p = p.parent {
		if p.key == nil {
			parts = append(parts, fmt.Sprintf("[%d]", p.index))
		} else {
			parts = append(parts, "."+shortened(p.key.Value, maxKeyShown))
		}
	}
	slices.Reverse(parts)
	return shortened(strings.TrimPrefix(strings.Join(parts, ""), "."), maxPathShown)
}

func (v value) failf(format string, args ...any) {
	if !v.stopped {
		v.problems = append(v.problems, errors.New(v.placed(fmt.Sprintf(format, args...))))
		v.stopped = len(v.problems) == maxProblems
	}
}

// stopf records that a limit has been passed, which would otherwise be said again of all that follows.
func (v value) stopf(format string, args ...any) {
	v.failf(format, args...)
	v.stopped = true
}

// warn records that the simulator will not play the value as a real cluster would.
func (v value) warn(message string) {
	if len(v.warnings) < maxProblems {
		v.warnings = append(v.warnings, v.placed(message))
	}
}

func (v value) placed(message string) string {
	parts := []string{fmt.Sprintf("%s:%d", v.file, v.node.Line), oneLine(v.place.path()), oneLine(message)}
	return strings.Join(lo.Compact(parts), ": ")
}

// oneLine makes a text that may quote the file fit to be shown.
func oneLine(text string) string {
	return words.Printable(lineBreaks.ReplaceAllString(shortened(text, maxMessageShown), " "))
}

// shortened drops the middle of a long text, since the cause of an error may stand at either end.
func shortened(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit/2]+"..."+text[len(text)-limit/2:], "")
}
