// Package remove is the command that shrinks a static pool by exactly the named nodes.
package remove

import (
	"github.com/spf13/cobra"

	"github.com/karpenter-scaledown/scaledown/internal/plugin/cli"
)

// Command returns "remove".
func Command(a *cli.App) *cobra.Command {
	r := &Remover{App: a}
	cmd := &cobra.Command{
		Use:   "remove NODE...",
		Short: "Shrink a static pool by exactly these nodes",
		Long: `Shrink a static NodePool by exactly these nodes or by none, with no replacement.

It marks the nodes' NodeClaims and then lowers the pool's replicas, which gives the marks effect. So the command is safe to
repeat and to interrupt. The nodes are drained as usual; one with on-completion pods is closed, and goes when they have ended.

With --stock it needs no extension. It bars the pool's launches with a fence, taints and deletes the nodes, and then
lowers replicas and lifts the fence. If it is killed, the pool launches nothing until you repeat it or run cleanup.`,
		Example: `  kubectl scaledown remove ip-10-3-4 ip-10-3-5 --dry-run
  kubectl scaledown remove ip-10-3-4 ip-10-3-5 --yes --wait --timeout=30m
  kubectl scaledown remove ip-10-3-4 --stock`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.Completing(cli.NodeNames),
		PreRunE:           func(*cobra.Command, []string) error { return r.CheckFlags() },
		RunE:              a.Connected(r.Run),
	}
	r.AddFlags(cmd)
	r.RegisterForNames(cmd.Flags())
	cmd.Flags().BoolVar(&r.Stock, "stock", false, "Remove the nodes from a pool of stock Karpenter, through a fence")
	return cmd
}
