// Package plan is the command that shows which nodes a pool would give up first.
package plan

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/karpenter-scaledown/scaledown/internal/plugin/cli"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
)

// Command returns "plan".
func Command(a *cli.App) *cobra.Command {
	var replicas int64
	cmd := &cobra.Command{
		Use:   "plan POOL [--replicas=N]",
		Short: "Show which nodes a pool would give up first",
		Long: `For a static NodePool, show which nodes a scale-down to --replicas would take now, in order, and why. For a dynamic one,
show the nodes in the order in which they would be tried, and what holds each. Writes nothing.`,
		Example: `  kubectl scaledown plan web
  kubectl scaledown plan gpu --replicas=2
  kubectl scaledown plan gpu --replicas=2 -o json | jq -r '.remove[].node'`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cli.Once(a.Completing(cli.PoolNames)),
		PreRunE:           func(*cobra.Command, []string) error { return CheckReplicas(replicas) },
	}
	cmd.RunE = a.Connected(func(ctx context.Context, kube cluster.Client, args []string) error {
		if !cmd.Flags().Changed("replicas") {
			return a.Show(ctx, kube, false, func(s *cluster.Snapshot) (print.Result, error) { return lineupOf(ctx, s, args[0]) })
		}
		contents, err := kube.Read(ctx)
		if err != nil {
			return err
		}
		forecast, err := At(ctx, kube, contents, args[0], replicas)
		if err != nil {
			return err
		}
		return a.Format.Print(a.Out, forecast)
	})
	cmd.Flags().Int64Var(&replicas, "replicas", 0, "The replicas to plan for (required for a static pool)")
	return cmd
}

// CheckReplicas rejects a negative value of --replicas.
func CheckReplicas(replicas int64) error {
	if replicas < 0 {
		return fmt.Errorf("--replicas is %d, but must be 0 or more", replicas)
	}
	return nil
}
