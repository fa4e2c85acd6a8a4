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
)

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
namespace, a pod or a PodDisruptionBudget, list the nodes that it holds. Needs only the right to read.`,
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
			if about == nil {
				return a.Show(ctx, kube, watch, func(s *cluster.Snapshot) (print.Result, error) { return Answer(s, q) })
			}
			if about.Kind != "Namespace" {
				current, _, err := a.Connection.ToRawKubeConfigLoader().Namespace()
				if err != nil {
					return fmt.Errorf("reading the kubeconfig, %w", err)
				}
				about.Namespace = cmp.Or(namespace, current)
			}
			return a.Show(ctx, kube, watch, func(s *cluster.Snapshot) (print.Result, error) { return whyWorkload(s, *about, q) })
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
