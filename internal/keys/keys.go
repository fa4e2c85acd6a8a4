// Package keys reads the annotations of package apis. It is the one place that knows how their values are spelled and
// what an unusable one counts as.
package keys

import (
	"fmt"
	"strings"
)

// maxQuoted keeps a pasted document out of events and conditions.
const maxQuoted = 64

// Problem is an annotation whose value cannot be used.
type Problem struct {
	Key   string
	Value string
	// Want describes a good value and shows one.
	Want string
	// Effect says what happens meanwhile.
	Effect string
}

func (p Problem) String() string {
	value := fmt.Sprintf("%.*q", maxQuoted, p.Value)
	if len([]rune(p.Value)) > maxQuoted {
		value += "..."
	}
	return fmt.Sprintf("%s is %s, but must be %s; %s", p.Key, value, p.Want, p.Effect)
}

// normalize drops the differences in spelling that carry no meaning.
func normalize(value string) string {
	value = strings.ToLower(strings.TrimSpace(value))
	if strings.HasPrefix(value, "++") || strings.HasPrefix(value, "+-") {
		return value
	}
	return strings.TrimPrefix(value, "+")
}
