package scenario

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// tagDirective defines a prefix that the YAML library copies for each use, before any limit of ours could apply.
var tagDirective = regexp.MustCompile(`(?:^\x{feff}*|[\r\n\x{85}\x{2028}\x{2029}])%TAG[ \t]`)

// readDocument returns the root of the file's only YAML document, which is of bounded size and repeats no key.
func readDocument(file string, r io.Reader) (value, error) {
	text, err := readText(file, r)
	if err != nil {
		return value{}, err
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return value{}, fmt.Errorf("%s: %s%s", file, oneLine(err.Error()), likelyCause(text))
		}
		if document.Content[0].ShortTag() == "!!null" {
			continue // A stray "---" loses nothing.
		}
		if root != nil {
			return value{}, fmt.Errorf("%s:%d: a second YAML document; a scenario is one, with its objects listed under manifests", file, document.Line)
		}
		root = document.Content[0]
	}
	if root == nil {
		return value{}, fmt.Errorf("%s: the file is empty; a scenario has at least a version and steps", file)
	}
	v := value{source: &source{file: file}, node: root}
	(&expansion{values: 1}).walk(v, 0)
	return v, errors.Join(v.problems...)
}

func readText(file string, r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if err != nil {
		return "", fmt.Errorf("reading scenario, %w", err)
	}
	text := string(data)
	if len(text) > maxBytes {
		return "", fmt.Errorf("%s: larger than the limit of %d MiB", file, maxBytes>>20)
	}
	number := 0
	for line := range strings.Lines(text) {
		number++
		if !utf8.ValidString(line) {
			return "", fmt.Errorf("%s:%d: this is not UTF-8; save the file in that encoding", file, number)
		}
	}
	if found := tagDirective.FindStringIndex(text); found != nil {
		return "", fmt.Errorf("%s:%d: a scenario has no use for %%TAG; remove it", file, lineAt(text, found[1]))
	}
	return text, nil
}

func lineAt(text string, offset int) int { return strings.Count(text[:offset], "\n") + 1 }

// slips are hard to see in an editor, and the YAML library's errors do not name them.
var slips = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile("(?m)^```"), "has a Markdown fence; remove it"},
	{regexp.MustCompile(`(?m)^ *\t`), "is indented with a tab; use spaces"},
	{regexp.MustCompile(`\x{a0}`), "has a no-break space; use a plain one"},
}

// likelyCause follows an error of syntax.
func likelyCause(text string) string {
	for _, slip := range slips {
		if found := slip.pattern.FindStringIndex(text); found != nil {
			return fmt.Sprintf(" (line %d %s)", lineAt(text, found[0]), slip.advice)
		}
	}
	return ""
}

// expansion counts what a document stands for once its aliases are expanded.
type expansion struct{ values, bytes int }

// walk holds the tree to its limits, and records duplicate keys.
func (x *expansion) walk(v value, depth int) {
	// Children are counted before they are listed, so that no more are ever listed than the limit allows.
	x.values += len(v.node.Content)
	x.bytes += len(v.node.Value)
	switch {
	case depth > maxDepth:
		v.stopf("over the limit of %d levels, with aliases expanded", maxDepth)
	case v.node.Kind == yaml.MappingNode && len(v.node.Content)/2 > maxKeys:
		v.stopf("%d keys, over the limit of %d in one mapping", len(v.node.Content)/2, maxKeys)
	case x.values > maxValues:
		v.stopf("over the limit of %d values, with aliases expanded", maxValues)
	case x.bytes > maxExpandedBytes:
		v.stopf("over the limit of %d MiB of text, with aliases expanded", maxExpandedBytes>>20)
	}
	if v.stopped {
		return
	}
	// The library would write a date such as 2030-01-31 back as a timestamp. Like kubectl, we take it for text.
	if v.node.Tag == "!!timestamp" {
		v.node.Tag = "!!str"
	}
	children := v.elements()
	lines := map[string]int{}
	for _, e := range v.entries() {
		if line, ok := lines[e.key.node.Value]; ok {
			e.key.failf("duplicate key; line %d has it too", line)
		}
		lines[e.key.node.Value] = e.key.node.Line
		children = append(children, e.key, e.value)
	}
	for _, child := range children {
		if v.stopped {
			return
		}
		x.walk(child, depth+1)
	}
}
