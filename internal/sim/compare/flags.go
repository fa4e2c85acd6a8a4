package compare

import (
	"flag"
	"strings"

	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"

	"github.com/karpenter-scaledown/scaledown/internal/options"
)

// stockFlags leaves out the extension's flags, which core would refuse.
func stockFlags(args []string) []string {
	extension := &coreoptions.FlagSet{FlagSet: flag.NewFlagSet("", flag.ContinueOnError)}
	new(options.Flags).AddFlags(extension)
	var kept []string
	for i := 0; i < len(args); i++ {
		name, _, joined := strings.Cut(args[i], "=")
		switch f := extension.Lookup(strings.TrimLeft(name, "-")); {
		case f == nil:
			kept = append(kept, args[i])
		case !joined && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-"):
			i++ // Its value is the next word.
		}
	}
	return kept
}
