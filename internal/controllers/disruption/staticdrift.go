package disruption

import (
	"context"
	"slices"

	"github.com/samber/lo"
	core "sigs.k8s.io/karpenter/pkg/controllers/disruption"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/ledger"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/order"
	"github.com/karpenter-scaledown/scaledown/internal/pack"
)

type staticDrift struct {
	core.Method
	*shared
}

// ComputeCommands settles the cap before it asks core, and returns every command that it gets. Each holds a slot under
// limits.nodes that only starting it gives back.
func (d *staticDrift) ComputeCommands(ctx context.Context, budgets map[string]int, candidates ...*core.Candidate) ([]core.Command, error) {
	p, units, err := d.beginDrift(ctx, d.Method, budgets, candidates)
	if err != nil {
		return nil, err
	}
	units = lo.Reject(units, func(u pack.Unit, _ int) bool { return u.Pool().Surplus() > 0 })
	var commands []core.Command
	var failure error
	started, err := d.Ledger.Reserve(ctx, ledger.Disruption, func(room pack.Room) (started []pack.Unit) {
		p.limits.Cap = room
		// What a pool at its node limit cannot use goes to the next.
		for picked := pack.Pick(units, p.limits); len(picked) > 0 && failure == nil; picked = pack.Pick(units, p.limits.After(started...)) {
			units = pack.Without(units, picked)
			for _, batch := range batches(picked) {
				var got []core.Command
				if got, failure = d.replace(ctx, p, batch); failure != nil {
					break
				}
				covered := covered(batch, got)
				commands, started = append(commands, got...), append(started, covered...)
				if pool := batch[0].Pool(); len(covered) < len(batch) && len(batch[0]) == 1 {
					units = slices.DeleteFunc(units, func(u pack.Unit) bool { return u.Pool() == pool })
				}
			}
		}
		return started
	})
	if len(commands) == 0 {
		return nil, lo.Ternary(err != nil, err, failure)
	}
	d.start(p, order.ByTimeDrifted, started)
	d.failures.attempt(d.started)
	return commands, nil
}

// batches gives each group a call of its own. A pool's single nodes share one, as in stock: asked one at a time, core
// would take a limit that the first has reached as a reason to terminate the second without a replacement.
func batches(units []pack.Unit) [][]pack.Unit {
	type key struct {
		pool  *inventory.Pool
		group *inventory.Node
	}
	return lo.PartitionBy(units, func(u pack.Unit) key { return key{pool: u.Pool(), group: lo.Ternary(len(u) > 1, u[0].Node, nil)} })
}

func covered(units []pack.Unit, commands []core.Command) []pack.Unit {
	names := map[string]bool{}
	for _, command := range commands {
		names[command.Candidates[0].NodeClaim.Name] = true
	}
	return pack.Where(units, func(n *inventory.Node) bool { return names[n.Claim.Name] })
}

func (d *staticDrift) replace(ctx context.Context, p *pass, batch []pack.Unit) ([]core.Command, error) {
	pool, candidates := batch[0].Pool(), p.candidatesOf(batch...)
	ask := func() ([]core.Command, error) {
		return d.Method.ComputeCommands(ctx, map[string]int{pool.Name: len(candidates)}, candidates...)
	}
	commands, err := ask()
	if err != nil || len(commands) == 0 {
		return nil, err
	}
	if len(batch[0]) == 1 {
		for _, command := range commands {
			p.markSuccessors(command)
		}
		return commands, nil
	}
	if len(commands) < len(candidates) && pool.TerminatesFirst(len(candidates)) {
		// With the few slots still held core finds the pool at its limit, and terminates first if it may.
		held := lo.SumBy(commands, func(command core.Command) int { return len(command.Replacements) })
		commands, err = ask()
		d.Cluster.NodePoolState.ReleaseNodeCount(pool.Name, int64(held))
	}
	merged := merge(commands)
	if len(merged.Candidates) < len(candidates) || awaitsRoom(pool, merged) {
		d.Cluster.NodePoolState.ReleaseNodeCount(pool.Name, int64(len(merged.Replacements)))
		return nil, err
	}
	p.markSuccessors(merged)
	return []core.Command{merged}, nil
}

// awaitsRoom reports whether core would terminate a group first for room that is about to come back, perhaps from an
// attempt that has just failed for want of capacity.
func awaitsRoom(pool *inventory.Pool, command core.Command) bool {
	if command.TerminateFirstReason == core.TerminateFirstStaticAtLimit {
		return !pool.TerminatesFirst(len(command.Candidates))
	}
	return len(command.Replacements) == 0 && slices.ContainsFunc(pool.Nodes, func(n *inventory.Node) bool { return n.Abandoned })
}

// merge makes one command of a group's, so that no member goes before all replacements are ready.
func merge(commands []core.Command) core.Command {
	var merged core.Command
	for _, command := range commands {
		merged.TerminateFirstReason = command.TerminateFirstReason
		merged.Candidates = append(merged.Candidates, command.Candidates...)
		merged.Replacements = append(merged.Replacements, command.Replacements...)
		merged.Results.NewNodeClaims = append(merged.Results.NewNodeClaims, command.Results.NewNodeClaims...)
	}
	return merged
}
