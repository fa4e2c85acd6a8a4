// Package why is the command that says why nodes are still here, or why they went.
package why

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/karpenter-scaledown/scaledown/internal/plugin/cli"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// Command returns "why".
func Command(a *cli.App) *cobra.Command {
	var (
		q                   cluster.Selection
		about               *workload
		selector, namespace string
		watch               bool
	)
	cmd := &cobra.Command{
		Use:   "why [NODE | pod/NAME | pdb/NAME]",
		Short: "Say why nodes are still here",
		Long: `List the nodes that are wanted gone, NotReady or held, or show one node with every blocker and the way out. With a
namespace, a pod or a PodDisruptionBudget, list the nodes that it holds. For a node or a pod that has gone, show the removal
that took it. Needs only the right to read.`,
		Example: `  kubectl scaledown why
  kubectl scaledown why ip-10-1-7 --watch
  kubectl scaledown why -n shop
  kubectl scaledown why pdb/api -n shop
  kubectl scaledown why --nodepool=web --all
  kubectl scaledown why -l topology.kubernetes.io/zone=a -o json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cli.Once(a.Completing(cli.NodeNames)),
		PreRunE: func(cmd *cobra.Command, args []string) (err error) {
			switch about = workloadOf(lo.FirstOrEmpty(args)); {
			case cmd.Flags().Changed("namespace") && namespace == "":
				return errors.New("--namespace is empty")
			case about != nil:
			case len(args) > 0 && (args[0] == "" || q.NodePool != "" || selector != "" || namespace != ""):
				return errors.New("give either a node's name or --nodepool, --selector and --namespace")
			case namespace != "":
				about = &workload{Kind: "Namespace", Name: namespace}
			default:
				q.Node = lo.FirstOrEmpty(args)
			}
			if q.Selector, err = cli.ParseSelector(selector); err != nil {
				return err
			}
			return nil
		},
		RunE: a.Connected(func(ctx context.Context, kube cluster.Client, _ []string) error {
			past := func() ([]*v1alpha1.NodeRemoval, error) { return kube.Removals(ctx) }
			if about == nil {
				return a.Show(ctx, kube, watch, func(s *cluster.Snapshot) (print.Result, error) { return aboutNodes(s, q, past) })
			}
			if about.Kind != "Namespace" {
				current, _, err := a.Connection.ToRawKubeConfigLoader().Namespace()
				if err != nil {
					return fmt.Errorf("reading the kubeconfig, %w", err)
				}
				about.Namespace = cmp.Or(namespace, current)
			}
			return a.Show(ctx, kube, watch, func(s *cluster.Snapshot) (print.Result, error) { return aboutWorkload(s, *about, q, past) })
		}),
	}
	cmd.Flags().StringVar(&q.NodePool, "nodepool", "", "Show only this NodePool's nodes")
	cmd.Flags().StringVarP(&selector, "selector", "l", "", "Show only the nodes whose labels match")
	cmd.Flags().StringVarP(&namespace, "namespace", "n", "", "Show the nodes that this namespace's pods and PodDisruptionBudgets hold")
	cmd.Flags().BoolVar(&q.All, "all", false, "Also show the nodes that are needed or merely in use")
	cli.WatchFlag(cmd.Flags(), &watch)
	lo.Must0(cmd.RegisterFlagCompletionFunc("nodepool", a.Completing(cli.PoolNames)))
	return cmd
}
