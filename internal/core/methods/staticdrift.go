package methods

import (
	"context"
	"errors"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"

	"github.com/karpenter-scaledown/scaledown/internal/core/adapter"
	"github.com/karpenter-scaledown/scaledown/internal/core/commands"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

type staticDrift struct {
	coredisruption.Method
	*Set
}

// ComputeCommands asks core first and the engine afterwards, so that no call to the cloud holds the engine up. Each
// command holds a slot under limits.nodes that only starting it gives back, so one that is dropped has to release that.
func (d *staticDrift) ComputeCommands(ctx context.Context, budgets map[string]int, candidates ...*coredisruption.Candidate) ([]coredisruption.Command, error) {
	p, err := d.beginDrift(ctx, decide.ByStaticDrift, d.Class(), budgets, candidates)
	if err != nil || p == nil || len(p.queue.Units) == 0 {
		return nil, err
	}
	offered, failure := d.replaceAll(ctx, p)
	if len(offered) == 0 {
		return nil, failure
	}
	admitted, err := d.bid(ctx, p, candidatesIn(offered), unitByUnit)
	mayStart := sets.New(admitted...)
	for _, command := range offered {
		if mayStart.HasAll(command.Candidates...) {
			d.issued = append(d.issued, command)
			continue
		}
		d.Cluster.NodePoolState.ReleaseNodeCount(command.Candidates[0].NodePool.Name, int64(len(command.Replacements)))
		d.Engine.Report(removal.Released{Method: decide.ByStaticDrift, Claims: commands.Claims(&command)})
	}
	if len(d.issued) == 0 {
		return nil, errors.Join(err, failure)
	}
	return slices.Clone(d.issued), nil
}

// replaceAll picks again after each round, so that what a pool at its node limit cannot use goes to the next.
func (d *staticDrift) replaceAll(ctx context.Context, p *pass) (offered []coredisruption.Command, err error) {
	var started []pack.Unit
	units := p.queue.Units
	for picked := p.queue.Pick(units); len(picked) > 0; picked = p.queue.Pick(units, started...) {
		units = pack.Without(units, picked)
		for _, batch := range batches(picked) {
			got, err := d.replace(ctx, p, batch)
			if err != nil {
				return offered, err
			}
			covered, pool := covered(batch, got), batch[0].Pool()
			offered, started = append(offered, got...), append(started, covered...)
			refused := batch
			if len(covered) < len(batch) && len(batch[0]) == 1 {
				var rest []pack.Unit
				rest, units = lo.FilterReject(units, func(u pack.Unit, _ int) bool { return u.Pool() == pool })
				refused = slices.Concat(batch, rest)
			}
			d.driftVerdicts.putAll(p.candidatesOf(refused...), lo.Ternary(len(covered) == 0, noStaticReplacement, decide.Verdict{}))
		}
	}
	return offered, nil
}

// noStaticReplacement is all that is known: core's StaticDrift gives no cause when it returns no command.
var noStaticReplacement = decide.Verdict{Finding: decide.NoStaticReplacement, Quote: "its limits.nodes or its capacity reservations are used up"}

// batches gives each group a call of its own. A pool's single nodes share one, as in stock: asked one at a time, core
// would take a limit that the first has reached as a reason to terminate the second without a replacement.
func batches(units []pack.Unit) [][]pack.Unit {
	type key struct {
		pool  *inventory.Pool
		group *inventory.Node
	}
	return lo.PartitionBy(units, func(u pack.Unit) key { return key{pool: u.Pool(), group: lo.Ternary(len(u) > 1, u[0].Node, nil)} })
}

func covered(units []pack.Unit, commands []coredisruption.Command) []pack.Unit {
	names := map[string]bool{}
	for _, command := range commands {
		names[command.Candidates[0].NodeClaim.Name] = true
	}
	return pack.Where(units, func(n *inventory.Node) bool { return names[n.Claim.Name] })
}

func (d *staticDrift) replace(ctx context.Context, p *pass, batch []pack.Unit) ([]coredisruption.Command, error) {
	pool, candidates := batch[0].Pool(), p.candidatesOf(batch...)
	ask := func() ([]coredisruption.Command, error) {
		commands, err := d.Method.ComputeCommands(adapter.OnlyAsking(ctx), map[string]int{pool.Name: len(candidates)}, candidates...)
		d.keepInDomain(ctx, pool, commands)
		return commands, err
	}
	commands, err := ask()
	if err != nil || len(commands) == 0 {
		return nil, err
	}
	if len(batch[0]) == 1 {
		for _, command := range commands {
			markReplacements(p.decisions.Inventory, command)
		}
		return commands, nil
	}
	if len(commands) < len(candidates) && pool.TerminatesFirst(len(candidates)) {
		// With the few slots still held core finds the pool at its limit, and terminates first if it may.
		held := lo.SumBy(commands, func(command coredisruption.Command) int { return len(command.Replacements) })
		commands, err = ask()
		d.Cluster.NodePoolState.ReleaseNodeCount(pool.Name, int64(held))
	}
	merged := merge(commands)
	if len(merged.Candidates) < len(candidates) || awaitsRoom(pool, merged) {
		d.Cluster.NodePoolState.ReleaseNodeCount(pool.Name, int64(len(merged.Replacements)))
		return nil, err
	}
	markReplacements(p.decisions.Inventory, merged)
	return []coredisruption.Command{merged}, nil
}

// awaitsRoom reports whether core would terminate a group first for room that is about to come back, perhaps from an
// attempt that has just failed for want of capacity.
func awaitsRoom(pool *inventory.Pool, command coredisruption.Command) bool {
	if adapter.TerminatesFirstIn(command) == adapter.AtNodeLimit {
		return !pool.TerminatesFirst(len(command.Candidates))
	}
	return len(command.Replacements) == 0 && slices.ContainsFunc(pool.Nodes, func(n *inventory.Node) bool { return n.Abandoned })
}

// merge makes one command of a group's, so that no member goes before all replacements are ready.
func merge(commands []coredisruption.Command) coredisruption.Command {
	// All give the same reason, if they terminate first.
	merged := lo.LastOrEmpty(commands)
	merged.Candidates, merged.Replacements, merged.Results.NewNodeClaims, merged.PoolDisruptionCosts = nil, nil, nil, nil
	for _, command := range commands {
		merged.Candidates = append(merged.Candidates, command.Candidates...)
		merged.Replacements = append(merged.Replacements, command.Replacements...)
		merged.Results.NewNodeClaims = append(merged.Results.NewNodeClaims, command.Results.NewNodeClaims...)
	}
	return merged
}
