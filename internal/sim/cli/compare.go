package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/sim/compare"
	"github.com/karpenter-scaledown/scaledown/internal/sim/scenario"
)

// comparison holds the flags of run --compare.
type comparison struct {
	wanted     bool
	json, html string
}

func (c *comparison) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&c.wanted, "compare", false, "play it on stock Karpenter alone too, and show the figures of both")
	cmd.Flags().StringVar(&c.json, "json", "", "with --compare, write the result to this `file` as JSON")
	cmd.Flags().StringVar(&c.html, "html", "", "with --compare, write the result to this `file` as a page with a chart")
}

// validate finds a mistyped path before the run, which takes minutes.
func (c *comparison) validate() error {
	for _, path := range []string{c.json, c.html} {
		if path == "" {
			continue
		}
		if !c.wanted {
			return errors.New("--json and --html need --compare")
		}
		if folder, err := os.Stat(filepath.Dir(path)); err != nil || !folder.IsDir() {
			return fmt.Errorf("cannot write %s: there is no folder %s", path, filepath.Dir(path))
		}
		if file, err := os.Stat(path); err == nil && file.IsDir() {
			return fmt.Errorf("cannot write %s: it is a folder", path)
		}
	}
	return nil
}

func (c *comparison) run(cmd *cobra.Command, name string, s *scenario.Scenario, options cluster.Options) error {
	if options.StockVersion != "" && !options.Companion {
		return errors.New("--compare with --stock-version needs --companion, or both sides would be stock alone")
	}
	result, err := compare.Run(cmd.Context(), name, s, options)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	cmd.PrintErrln()
	err = errors.Join(compare.Save(c.json, result.WriteJSON), compare.Save(c.html, result.WriteHTML), result.WriteTable(cmd.OutOrStdout()))
	if unmet := result.Scaledown.Unmet; len(unmet) > 0 {
		return errors.Join(err, fmt.Errorf("%s: %s", name, unmet[0]))
	}
	return err
}
