package scenario

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

const (
	maxBytes = 1 << 20
	// Aliases let a small file stand for a huge or endless tree, so the tree has limits of its own.
	maxValues = 100_000
	maxDepth  = 64
)

// readDocument returns the root of the file's only YAML document, which is of bounded size and repeats no key.
func readDocument(file string, r io.Reader) (value, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxBytes+1))
	if err != nil {
		return value{}, fmt.Errorf("reading scenario, %w", err)
	}
	if len(data) > maxBytes {
		return value{}, fmt.Errorf("%s: larger than the limit of %d MiB", file, maxBytes>>20)
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return value{}, fmt.Errorf("%s: %w", file, err)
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
	budget := maxValues
	if !checkTree(v, maxDepth, &budget) {
		v.failf("over the limit of %d values or %d levels, with aliases expanded", maxValues, maxDepth)
	}
	return v, errors.Join(v.problems...)
}

// checkTree records duplicate keys, and reports whether the tree is within its limits.
func checkTree(v value, depth int, budget *int) bool {
	*budget--
	if *budget < 0 || depth < 0 {
		return false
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
		if !checkTree(child, depth-1, budget) {
			return false
		}
	}
	return true
}
