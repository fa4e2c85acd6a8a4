package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
)

func (a *app) whyCommand() *cobra.Command {
	var (
		q                   question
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
		ValidArgsFunction: once(a.completing(nodeNames)),
		PreRunE: func(cmd *cobra.Command, args []string) (err error) {
			switch about = workloadOf(lo.FirstOrEmpty(args)); {
			case cmd.Flags().Changed("namespace") && namespace == "":
				return errors.New("--namespace is empty")
			case about != nil:
			case len(args) > 0 && (args[0] == "" || q.nodePool != "" || selector != "" || namespace != ""):
				return errors.New("give either a node's name or --nodepool, --selector and --namespace")
			case namespace != "":
				about = &workload{Kind: "Namespace", Name: namespace}
			default:
				q.node = lo.FirstOrEmpty(args)
			}
			if q.selector, err = parseSelector(selector); err != nil {
				return err
			}
			return nil
		},
		RunE: a.connected(func(ctx context.Context, kube cluster, _ []string) error {
			if about == nil {
				return a.show(ctx, kube, watch, func(s *snapshot) (result, error) { return s.why(q) })
			}
			if about.Kind != "Namespace" {
				current, _, err := a.connection.ToRawKubeConfigLoader().Namespace()
				if err != nil {
					return fmt.Errorf("reading the kubeconfig, %w", err)
				}
				about.Namespace = cmp.Or(namespace, current)
			}
			return a.show(ctx, kube, watch, func(s *snapshot) (result, error) { return s.whyWorkload(*about, q) })
		}),
	}
	cmd.Flags().StringVar(&q.nodePool, "nodepool", "", "Show only this NodePool's nodes")
	cmd.Flags().StringVarP(&selector, "selector", "l", "", "Show only the nodes whose labels match")
	cmd.Flags().StringVarP(&namespace, "namespace", "n", "", "Show the nodes that this namespace's pods and PodDisruptionBudgets hold")
	cmd.Flags().BoolVar(&q.all, "all", false, "Also show the nodes that are needed or merely in use")
	watchFlag(cmd.Flags(), &watch)
	lo.Must0(cmd.RegisterFlagCompletionFunc("nodepool", a.completing(poolNames)))
	return cmd
}
