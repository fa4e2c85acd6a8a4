package scenario

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/kwok"
)

// builtInFiles lists the quick scenarios, and then the workloads for comparisons, which take minutes each.
func builtInFiles() []string {
	return slices.Concat(lo.Must(fs.Glob(kwok.Files, "scenarios/*.yaml")), lo.Must(fs.Glob(kwok.Files, "comparisons/*.yaml")))
}

// BuiltIn names the scenarios that need no file.
func BuiltIn() []string {
	return lo.Map(builtInFiles(), func(file string, _ int) string { return strings.TrimSuffix(path.Base(file), ".yaml") })
}

// Load prefers a built-in scenario, so that a name means the same in every folder; ./NAME is always a file.
func Load(name string) (*Scenario, error) {
	file, err := open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%q is neither a file nor a built-in scenario (%s)", name, strings.Join(BuiltIn(), ", "))
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return Parse(name, file)
}

func open(name string) (fs.File, error) {
	if i := slices.Index(BuiltIn(), name); i >= 0 {
		return kwok.Files.Open(builtInFiles()[i])
	}
	return os.Open(name)
}
