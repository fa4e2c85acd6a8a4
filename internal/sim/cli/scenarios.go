package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/sim/scenario"
	"github.com/karpenter-scaledown/scaledown/internal/words"
)

func runCommand() *cobra.Command {
	var (
		chosen   programs
		compared comparison
		seed     uint64
	)
	cmd := &cobra.Command{
		Use:   "run NAME|FILE [flags] [-- CONTROLLER_FLAG...]",
		Short: "Play a scenario on a fresh cluster",
		Example: `  scaledown-sim run static-priority
  scaledown-sim run my-pool.yaml -- --log-level=debug
  scaledown-sim run batch-burst --compare --html result.html
  scaledown-sim run batch-burst --compare --companion-flag=--on-completion`,
		Args: beforeDash(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			args, flags := splitAtDash(cmd, args)
			if err := compared.validate(); err != nil {
				return err
			}
			s, err := load(cmd, args[0])
			if err != nil {
				return err
			}
			options, err := chosen.options(s, flags)
			if err != nil {
				return err
			}
			options.Progress = cmd.ErrOrStderr()
			if cmd.Flags().Changed("seed") {
				s.Seed = seed
			}
			if compared.wanted {
				return compared.run(cmd, args[0], s, options)
			}
			if err := play(cmd, s, options); err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			printf(cmd, "\nPASS %s\n", args[0])
			return nil
		},
	}
	chosen.addFlags(cmd)
	compared.addFlags(cmd)
	cmd.Flags().Uint64Var(&seed, "seed", 0, "seed the job arrivals with this `number` instead of the scenario's")
	return cmd
}

// load reads a scenario, and shows its warnings.
func load(cmd *cobra.Command, name string) (*scenario.Scenario, error) {
	s, err := scenario.Load(name)
	if err != nil {
		return nil, err
	}
	for _, warning := range s.Warnings {
		cmd.PrintErrln("warning:", warning)
	}
	return s, nil
}

func play(cmd *cobra.Command, s *scenario.Scenario, options cluster.Options) (err error) {
	c, err := cluster.Up(cmd.Context(), options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Down(cmd.Context())) }()
	if s.Description != "" {
		printf(cmd, "\n%s\n\n", words.PrintableLines(s.Description))
	}
	err = s.Run(cmd.Context(), c, cmd.OutOrStdout())
	if err != nil && cmd.Context().Err() == nil {
		printLogTail(cmd, "controller", c.ControllerLog())
		if options.Companion {
			printLogTail(cmd, "companion", c.CompanionLog())
		}
	}
	return err
}

// printLogTail shows the end of a program's log, which goes with its cluster.
func printLogTail(cmd *cobra.Command, program, path string) {
	const tail = 10
	data, err := os.ReadFile(path)
	if err != nil {
		cmd.PrintErrf("\nThe %s's log is unreadable: %v\n\n", program, err)
		return
	}
	lines := slices.Collect(strings.Lines(string(data)))
	cmd.PrintErrf("\nThe %s's log ends:\n%s\n", program, strings.Join(lines[max(0, len(lines)-tail):], ""))
}

func checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check NAME|FILE...",
		Short: "Check scenarios without starting a cluster, and say what was read",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var problems []error
			for _, name := range args {
				if s, err := load(cmd, name); err != nil {
					problems = append(problems, err)
				} else {
					printf(cmd, "%s: ok\n  %s\n", name, strings.Join(s.Summary(), "\n  "))
				}
			}
			return errors.Join(problems...)
		},
	}
}

func scenariosCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "scenarios",
		Short: "List the built-in scenarios",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			for _, name := range scenario.BuiltIn() {
				s, err := scenario.Load(name)
				if err != nil {
					return err
				}
				_, _ = fmt.Fprintf(table, "%s\t%s\n", name, s.Description)
			}
			return table.Flush()
		},
	}
}
