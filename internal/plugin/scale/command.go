package scale

import (
	"cmp"
	"context"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cli"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/fencing"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/plan"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/remove"
)

func Command(a *cli.App) *cobra.Command {
	r := &remove.Remover{App: a}
	var replicas int64
	cmd := &cobra.Command{
		Use:   "scale POOL --replicas=N",
		Short: "Shrink a static pool by the nodes that its plan shows",
		Long: `Show which nodes a static NodePool should give up, ask, and then remove exactly those, as "remove" does.

It works on stock Karpenter too, where it reads priorities and groups itself and goes through the fence of "remove --stock".`,
		Example: `  kubectl scaledown scale gpu --replicas=2
  kubectl scaledown scale gpu --replicas=2 --yes --wait`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cli.Once(a.Completing(cli.StaticPoolNames)),
		PreRunE:           func(*cobra.Command, []string) error { return cmp.Or(plan.CheckReplicas(replicas), r.CheckFlags()) },
		RunE: a.Connected(func(ctx context.Context, kube cluster.Client, args []string) error {
			return scale(ctx, r, kube, args[0], replicas)
		}),
	}
	r.AddFlags(cmd)
	cmd.Flags().Int64Var(&replicas, "replicas", 0, "The replicas to shrink to (required)")
	lo.Must0(cmd.MarkFlagRequired("replicas"))
	return cmd
}

// scale names the nodes, and leaves the rest to remove.
func scale(ctx context.Context, r *remove.Remover, kube cluster.Client, name string, replicas int64) error {
	s, err := kube.SnapshotToShrink(ctx, name)
	if err != nil {
		return err
	}
	p, pool, err := s.StaticPool(name)
	if err != nil {
		return err
	}
	if f, _ := marks.FenceOf(pool); f != nil && f.Target() == replicas {
		r.Stock = true
		return r.Run(ctx, kube, fencing.Names(f))
	}
	if err := checkShrinks(pool, replicas); err != nil {
		return err
	}
	if replicas == *pool.Spec.Replicas {
		return stay(ctx, r, kube, s, pool)
	}
	r.Chosen = plan.ForecastOf(s, p, pool, replicas)
	r.Chosen.Notes = plan.PoolNotes(p.Inventory, pool)
	if len(r.Chosen.Remove) < pool.Surplus() {
		return exit.Refuse("NodePool %s cannot reach %d replicas, so nothing was changed. %s", name, replicas, plan.StopsShort(pool, len(r.Chosen.Remove)))
	}
	// Asked before the question, since what may be removed depends on the answer.
	if r.Stock = p.Stock; !r.DryRun {
		running, err := r.ExtensionRuns(ctx, kube, pool.NodePool)
		if err != nil {
			return err
		}
		// An extension that is only restarting is no reason to go round its cap.
		if !running && !p.Stock {
			return exit.Refuse("the extension did not answer for NodePool %s within %s, so nothing was changed; "+
				"start it, or run kubectl scaledown cleanup if you have gone back to stock Karpenter", name, r.ProbeTimeout)
		}
		r.Stock, r.Probed = !running, !running
	}
	return r.Run(ctx, kube, lo.Map(r.Chosen.Remove, func(chosen plan.Removal, _ int) string { return "nodeclaim/" + chosen.NodeClaim }))
}

func checkShrinks(pool *inventory.Pool, replicas int64) error {
	switch advice := fencing.AdviceOn(pool.NodePool); {
	case advice != "":
		return exit.Refuse("%s", advice)
	case replicas > *pool.Spec.Replicas:
		return exit.Refuse("NodePool %s has %d replicas, and this command only shrinks a pool; use kubectl scale nodepool %[1]s --replicas=%[3]d", pool.Name, *pool.Spec.Replicas, replicas)
	case replicas == *pool.Spec.Replicas:
		return nil
	}
	return remove.CheckPool(pool, len(pool.Active)-pool.NamedForRemoval)
}

// stay is a repeated command's part: it changes nothing, but still waits for the nodes that are going.
func stay(ctx context.Context, r *remove.Remover, kube cluster.Client, s *cluster.Snapshot, pool *inventory.Pool) error {
	req := &remove.Request{NodePool: pool.NodePool, Outcome: remove.NewOutcome(s.Now)}
	req.Begin(lo.Filter(pool.Nodes, func(n *inventory.Node, _ int) bool { return n.Deleting || n.Committed || n.Named }))
	return r.Report(ctx, kube, req)
}
