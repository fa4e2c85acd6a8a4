// Package version tells which releases of the extension and of core a program was built from.
package version

import (
	"cmp"
	"fmt"
	"runtime/debug"
)

// The modules' paths.
const (
	Module     = "github.com/karpenter-scaledown/scaledown"
	CoreModule = "sigs.k8s.io/karpenter"
)

// stamped is set by the linker in a release. A build from a checkout may know no version of its own.
var stamped string

// String is such as "v0.1.0 (Karpenter v1.15.3)".
func String() string {
	info, _ := debug.ReadBuildInfo()
	return fmt.Sprintf("%s (Karpenter %s)", cmp.Or(stamped, Of(info, Module), "unknown"), cmp.Or(Core(), "unknown"))
}

// Core returns the release of core in this program, or "" if that is unknown.
func Core() string {
	info, _ := debug.ReadBuildInfo()
	return Of(info, CoreModule)
}

// Of returns the published version of a module in a build, or "" if it has none.
func Of(info *debug.BuildInfo, path string) string {
	if info == nil {
		return ""
	}
	// In a provider's build the extension is a dependency, and an older core is pinned by a replacement.
	for _, module := range append(info.Deps, &info.Main) {
		if built := cmp.Or(module.Replace, module); module.Path == path && built.Path == path {
			return built.Version
		}
	}
	return ""
}
