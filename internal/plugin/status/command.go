package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cli"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/fencing"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

func Command(a *cli.App) *cobra.Command {
	var watch bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show what runs in the cluster, and how each pool is doing",
		Long:  "Show what runs in the cluster, a row for each NodePool, and warnings about those that are stuck. Needs only the right to read.",
		Example: `  kubectl scaledown status --watch
  kubectl scaledown status -o json | jq -r '.pools[].warnings[]'`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.Connected(func(ctx context.Context, kube cluster.Client, _ []string) error {
			return a.Show(ctx, kube, watch, func(s *cluster.Snapshot) (print.Result, error) { return Of(s), nil })
		}),
	}
	cli.WatchFlag(cmd.Flags(), &watch)
	return cmd
}

// installation is what runs for one provider.
type installation struct {
	Controller cluster.ControllerKind `json:"controller"`
	// Version is empty for stock, and for an extension that does not publish it.
	Version string `json:"version,omitempty"`
	// Settings are the published flags that differ from their defaults.
	Settings []string `json:"settings"`
}

// clusterStatus is the result of status. Of several providers, its installation is that of the one with most powers.
type clusterStatus struct {
	installation
	Pools    []poolStatus `json:"pools"`
	Warnings []string     `json:"warnings"`
}

func Of(s *cluster.Snapshot) *clusterStatus {
	result := &clusterStatus{
		installation: installation{Controller: cluster.StockController, Settings: []string{}}, Pools: []poolStatus{}, Warnings: append([]string{}, s.Complaints...),
	}
	powers := []cluster.ControllerKind{cluster.StockController, cluster.CompanionController, cluster.ExtensionController}
	for _, p := range s.Providers {
		own := installationOf(p)
		if slices.Index(powers, own.Controller) > slices.Index(powers, result.Controller) {
			result.installation = own
		}
		decisions, reports := p.Decide()
		holds, byPool := explain.PoolBlockers(p.Inventory, reports), lo.GroupBy(reports, func(r explain.Report) *inventory.Pool { return r.Node.Pool })
		for _, pool := range p.Pools {
			row := poolStatusOf(pool, byPool[pool], decisions.Turns[pool.UID], s.Now)
			row.Controller = own.Controller
			row.Warnings = append(poolWarnings(pool, byPool[pool], holds[pool], s.Now), fencing.Warnings(s, pool.Name)...)
			row.Warnings = append(row.Warnings, lo.Map(explain.PoolNotes(p.Inventory, pool), func(n explain.Note, _ int) string {
				return fmt.Sprintf("On NodePool %s, %s.", pool.Name, n.Message)
			})...)
			result.Pools = append(result.Pools, row)
		}
	}
	if len(result.Pools) == 0 {
		result.Warnings = append(result.Warnings, "Without a NodePool, the extension and the companion leave no sign that they run.")
	}
	slices.SortFunc(result.Pools, func(a, b poolStatus) int { return cmp.Compare(a.Name, b.Name) })
	return result
}

func installationOf(p cluster.Provider) installation {
	flag := func(on bool, name string) string { return lo.Ternary(on, name, "") }
	if c := p.Companion; c != nil {
		return installation{cluster.CompanionController, c.Version, lo.Compact([]string{flag(c.OnCompletion, "--on-completion"), flag(c.Floors, "--floors")})}
	}
	var versions []string
	for _, pool := range p.Pools {
		for _, c := range pool.Status.Conditions {
			if c.Type == apis.ConditionTypeScaleDownController {
				versions = append(versions, c.Message)
			}
		}
	}
	// The first release wrote conditions only on NodeClaims.
	if len(versions) == 0 && (p.Stock || len(p.Nodes) == 0) {
		return installation{Controller: cluster.StockController, Settings: []string{}}
	}
	f := p.Flags
	return installation{cluster.ExtensionController, lo.Max(versions), lo.Compact([]string{
		flag(f.MaxScaleDownParallelism > 0, fmt.Sprint("--max-scale-down-parallelism=", f.MaxScaleDownParallelism)),
		flag(f.HonorClusterAutoscalerAnnotations, "--honor-cluster-autoscaler-annotations"), flag(f.SteerFromDriftedNodes, "--steer-from-drifted-nodes"),
		flag(f.BatchReplacements, "--batch-replacements"), flag(f.ParallelDrift, "--parallel-drift"), flag(f.AvoidableCost, "--avoidable-cost"),
		flag(f.SurgeBeforeEvicting, "--surge-before-evicting"), flag(f.RankAllNodes, "--rank-all-nodes"),
	})}
}
