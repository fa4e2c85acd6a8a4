package scenario

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// value is a YAML node that knows its place. The library's struct decoding would name Go types in its messages, and
// has no line for a problem found afterwards. A getter that fails records why and returns the zero value.
type value struct {
	*source
	node  *yaml.Node
	place *place
}

// fields maps each key that a mapping may have to its reader.
type fields map[string]func(value)

func (v value) at(node *yaml.Node, where *place) value {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return value{source: v.source, node: node, place: where}
}

// entry is a key of a mapping and its value.
type entry struct{ key, value value }

func (v value) entries() []entry {
	if v.node.Kind != yaml.MappingNode {
		return nil
	}
	var entries []entry
	for pair := range slices.Chunk(v.node.Content, 2) {
		where := &place{parent: v.place, key: pair[0]}
		entries = append(entries, entry{key: v.at(pair[0], where), value: v.at(pair[1], where)})
	}
	return entries
}

func (v value) elements() []value {
	if v.node.Kind != yaml.SequenceNode {
		return nil
	}
	elements := make([]value, len(v.node.Content))
	for i, node := range v.node.Content {
		elements[i] = v.at(node, &place{parent: v.place, index: i})
	}
	return elements
}

func (v value) field(name string) (value, bool) {
	for _, e := range v.entries() {
		if e.key.node.Value == name {
			return e.value, true
		}
	}
	return value{}, false
}

// require reports each of the named fields that the mapping lacks.
func (v value) require(names ...string) {
	for _, name := range names {
		if _, ok := v.field(name); !ok {
			v.failf("missing field %q", name)
		}
	}
}

// is reports whether the value has the given YAML tag, and records a problem if not.
func (v value) is(tag, want string) bool {
	if v.node.ShortTag() == tag {
		return true
	}
	v.mismatch(want)
	return false
}

func (v value) mismatch(want string) {
	got := fmt.Sprintf("%.60q", v.node.Value)
	switch v.node.ShortTag() {
	case "!!map":
		got = "a mapping"
	case "!!seq":
		got = "a list"
	case "!!null":
		got = "nothing"
	case "!!int", "!!float", "!!bool":
		got = fmt.Sprintf("%.60s", v.node.Value)
	}
	v.failf("want %s, got %s", want, got)
}

func (v value) mapping(known fields, required ...string) {
	if !v.is("!!map", "a mapping") {
		return
	}
	for _, e := range v.entries() {
		if read, ok := known[e.key.node.Value]; ok {
			read(e.value)
		} else {
			e.key.failf("unknown field; want one of %s", known)
		}
	}
	v.require(required...)
}

func (f fields) String() string {
	return strings.Join(slices.Sorted(maps.Keys(f)), ", ")
}

// list returns the elements of a list that may be empty.
func (v value) list() []value {
	v.is("!!seq", "a list")
	return v.elements()
}

// items returns the elements of a list that would be pointless if empty.
func (v value) items() []value {
	if v.is("!!seq", "a list") && len(v.node.Content) == 0 {
		v.failf("the list is empty")
	}
	return v.elements()
}

func (v value) text() string {
	if !v.is("!!str", "text") {
		return ""
	}
	if strings.TrimSpace(v.node.Value) == "" {
		v.mismatch("text")
		return ""
	}
	return v.node.Value
}

func (v value) oneOf(words ...string) string {
	if !slices.Contains(words, v.node.Value) {
		v.mismatch("one of " + strings.Join(words, ", "))
		return ""
	}
	return v.node.Value
}

func (v value) atLeast(least int) int {
	var n int
	if v.node.ShortTag() != "!!int" || v.node.Decode(&n) != nil || n < least {
		v.mismatch(fmt.Sprintf("a whole number, %d or more", least))
		return least
	}
	return n
}

func (v value) duration() time.Duration {
	d, err := time.ParseDuration(v.node.Value)
	if err != nil || d <= 0 {
		v.mismatch("a positive duration such as 30s or 2m")
		return 0
	}
	return d
}
