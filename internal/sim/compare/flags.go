package compare

import (
	"flag"
	"strings"

	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"

	"github.com/karpenter-scaledown/scaledown/internal/options"
)

// SplitFlags sets apart the extension's flags, which stock would refuse.
func SplitFlags(args []string) (core, extension []string) {
	known := &coreoptions.FlagSet{FlagSet: flag.NewFlagSet("", flag.ContinueOnError)}
	new(options.Flags).AddFlags(known)
	for i := 0; i < len(args); i++ {
		name, _, joined := strings.Cut(args[i], "=")
		if known.Lookup(strings.TrimLeft(name, "-")) == nil {
			core = append(core, args[i])
			continue
		}
		extension = append(extension, args[i])
		if !joined && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
			i++ // Its value is the next word.
			extension = append(extension, args[i])
		}
	}
	return core, extension
}
