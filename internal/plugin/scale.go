package plugin

import (
	"cmp"
	"context"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

func (a *app) scaleCommand() *cobra.Command {
	r := &remover{app: a}
	var replicas int64
	cmd := &cobra.Command{
		Use:   "scale POOL --replicas=N",
		Short: "Shrink a static pool by the nodes that its plan shows",
		Long: `Show which nodes a static NodePool should give up, ask, and then remove exactly those, as "remove" does.

It works on stock Karpenter too, where it reads priorities and groups itself and goes through the fence of "remove --stock".`,
		Example: `  kubectl scaledown scale gpu --replicas=2
  kubectl scaledown scale gpu --replicas=2 --yes --wait`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: once(a.completing(staticPoolNames)),
		PreRunE:           func(*cobra.Command, []string) error { return cmp.Or(checkReplicas(replicas), r.checkFlags()) },
		RunE: a.connected(func(ctx context.Context, kube cluster, args []string) error {
			return r.scale(ctx, kube, args[0], replicas)
		}),
	}
	r.addFlags(cmd)
	cmd.Flags().Int64Var(&replicas, "replicas", 0, "The replicas to shrink to (required)")
	lo.Must0(cmd.MarkFlagRequired("replicas"))
	return cmd
}

// scale names the nodes, and leaves the rest to remove.
func (r *remover) scale(ctx context.Context, kube cluster, name string, replicas int64) error {
	s, err := kube.snapshotToShrink(ctx, name)
	if err != nil {
		return err
	}
	p, pool, err := s.staticPool(name)
	if err != nil {
		return err
	}
	if f, _ := marks.FenceOf(pool); f != nil && f.Target() == replicas {
		r.stock = true
		return r.run(ctx, kube, fencedNames(f))
	}
	if err := checkShrinks(pool, replicas); err != nil {
		return err
	}
	if replicas == *pool.Spec.Replicas {
		return r.stay(ctx, kube, s, pool)
	}
	r.chosen = s.forecast(p, pool, replicas)
	r.chosen.Notes = poolNotes(p.Inventory, pool)
	if len(r.chosen.Remove) < pool.Surplus() {
		return refuse("NodePool %s cannot reach %d replicas, so nothing was changed. %s", name, replicas, stopsShort(pool, len(r.chosen.Remove)))
	}
	// Asked before the question, since what may be removed depends on the answer.
	if r.stock = p.stock; !r.dryRun {
		running, err := r.extensionRuns(ctx, kube, pool.NodePool)
		if err != nil {
			return err
		}
		// An extension that is only restarting is no reason to go round its cap.
		if !running && !p.stock {
			return refuse("the extension did not answer for NodePool %s within %s, so nothing was changed; "+
				"start it, or run kubectl scaledown cleanup if you have gone back to stock Karpenter", name, r.probeTimeout)
		}
		r.stock, r.probed = !running, !running
	}
	return r.run(ctx, kube, lo.Map(r.chosen.Remove, func(chosen removal, _ int) string { return "nodeclaim/" + chosen.NodeClaim }))
}

func checkShrinks(pool *inventory.Pool, replicas int64) error {
	switch advice := fenceOn(pool.NodePool); {
	case advice != "":
		return refuse("%s", advice)
	case replicas > *pool.Spec.Replicas:
		return refuse("NodePool %s has %d replicas, and this command only shrinks a pool; use kubectl scale nodepool %[1]s --replicas=%[3]d", pool.Name, *pool.Spec.Replicas, replicas)
	case replicas == *pool.Spec.Replicas:
		return nil
	}
	return checkPool(pool, len(pool.Active)-pool.NamedForRemoval)
}

// stay is a repeated command's part: it changes nothing, but still waits for the nodes that are going.
func (r *remover) stay(ctx context.Context, kube cluster, s *snapshot, pool *inventory.Pool) error {
	req := &request{nodePool: pool.NodePool, outcome: newOutcome(s.now)}
	req.begin(lo.Filter(pool.Nodes, func(n *inventory.Node, _ int) bool { return n.Deleting || n.Committed || n.Named }))
	return r.report(ctx, kube, req)
}

// keepTo refuses a request that no longer ends at the plan's replicas, and otherwise gives it the plan's reasons.
func (r *request) keepTo(plan *forecast) error {
	if r.outcome.Replicas.After != plan.Replicas.After {
		return refuse("NodePool %s has changed since it was planned; nothing was changed, run the command again", plan.NodePool)
	}
	why := lo.SliceToMap(plan.Remove, func(chosen removal) (string, string) { return chosen.NodeClaim, chosen.Why })
	for i := range r.outcome.Remove {
		r.outcome.Remove[i].Why = why[r.outcome.Remove[i].NodeClaim]
	}
	r.outcome.plan = plan
	return nil
}
