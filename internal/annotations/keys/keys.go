// Package keys reads the annotations of package apis. It is the one place that knows how their values are spelled and
// what an unusable one counts as.
package keys

import (
	"fmt"
	"strings"
)

const (
	// maxQuoted keeps a pasted document out of events and conditions.
	maxQuoted = 64

	wantWord = `"true" or "false"`
	ignored  = "it is ignored"
)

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

// Reader reads annotations as the controller's flags say.
type Reader struct {
	// HonorAutoscaler gives effect to the annotations that a cluster may still carry from cluster-autoscaler.
	HonorAutoscaler bool
	// Surge gives effect to the keys that ask for one.
	Surge bool
	// Stock is for a cluster that runs without the extension. Only the keys that the Companion stands in for count there.
	Stock     bool
	Companion Companion
	// LowestPriority returns what LowestAmong finds for all the cluster's pods. It is seldom called, and nil stands for 0.
	LowestPriority func() int32
}

// Word reads "true" or "false".
func Word(value string) (is, ok bool) {
	value = normalize(value)
	return value == "true", value == "true" || value == "false"
}

// switchedOn reads an annotation that is off unless it says "true". An unusable value counts as absent.
func switchedOn(annotations map[string]string, key string, problems *[]Problem) bool {
	value, present := annotations[key]
	if !present {
		return false
	}
	on, ok := Word(value)
	if !ok {
		*problems = append(*problems, Problem{Key: key, Value: value, Want: wantWord, Effect: ignored})
	}
	return on
}
