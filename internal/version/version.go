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

// String is such as "v0.1.0 (Karpenter v1.15.2)".
func String() string {
	versions := map[string]string{}
	if info, ok := debug.ReadBuildInfo(); ok {
		// In a provider's build the extension is a dependency.
		for _, module := range append(info.Deps, &info.Main) {
			versions[module.Path] = module.Version
		}
	}
	return fmt.Sprintf("%s (Karpenter %s)", cmp.Or(stamped, versions[Module], "unknown"), cmp.Or(versions[CoreModule], "unknown"))
}
