package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/sim/compare"
	"github.com/karpenter-scaledown/scaledown/internal/sim/scenario"
)

// programs holds the flags that choose what runs on a cluster.
type programs struct {
	controller, stockVersion string
	companion                bool
	companionFlags           []string
}

func (p *programs) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&p.controller, "controller", "", "`path` of the controller (default: karpenter-kwok beside this program, then on PATH)")
	cmd.Flags().BoolVar(&p.companion, "companion", false, "run stock Karpenter with the companion, instead of the extension")
	cmd.Flags().StringArrayVar(&p.companionFlags, "companion-flag", nil, "give the companion this `flag`, such as --on-completion; may be repeated, and implies --companion")
	cmd.Flags().StringVar(&p.stockVersion, "stock-version", "",
		"run stock Karpenter of this `version`, such as v1.8.2, instead of the extension; \""+cluster.CurrentStock+"\" is that of the controller")
}

// options puts the command line after what the scenario asks for, and so overrides it.
func (p programs) options(s *scenario.Scenario, controllerFlags []string) (cluster.Options, error) {
	options := cluster.Options{
		ControllerPath: p.controller, StockVersion: p.stockVersion, ControllerArgs: slices.Concat(s.ControllerFlags, controllerFlags),
		Companion: p.companion || len(p.companionFlags) > 0, CompanionArgs: p.companionFlags,
	}
	if s.Companion != nil {
		options.Companion, options.CompanionArgs = true, slices.Concat(s.Companion.Flags, p.companionFlags)
	}
	if options.Companion {
		options.StockVersion = cmp.Or(options.StockVersion, cluster.CurrentStock)
	}
	if _, extension := compare.SplitFlags(options.ControllerArgs); options.StockVersion != "" && len(extension) > 0 {
		return options, fmt.Errorf("%s is a flag of the extension, but this cluster runs stock Karpenter; the companion's flags go in --companion-flag", extension[0])
	}
	for _, flag := range p.companionFlags {
		if name, _, _ := strings.Cut(flag, "="); !strings.HasPrefix(name, "-") || strings.Contains(name, " ") {
			return options, fmt.Errorf("--companion-flag: want one flag, written --name or --name=value, got %q", flag)
		}
	}
	return options, nil
}
