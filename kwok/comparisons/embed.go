// Package comparisons holds the built-in workloads for scaledown-sim run --compare, which take minutes each.
package comparisons

import (
	"embed"
	"io/fs"
	"strings"
)

const extension = ".yaml"

//go:embed *.yaml
var files embed.FS

// Names returns the names of the built-in workloads, sorted.
func Names() []string {
	// The root of an embedded file system is always readable.
	entries, _ := files.ReadDir(".")
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = strings.TrimSuffix(entry.Name(), extension)
	}
	return names
}

// Open opens the built-in workload of that name.
func Open(name string) (fs.File, error) {
	return files.Open(name + extension)
}
