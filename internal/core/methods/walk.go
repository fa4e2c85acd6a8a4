package methods

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/core/adapter"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/fingerprint"
)

// walkMemory does for the walk what core's methods do for themselves.
type walkMemory struct {
	// fruitless describes the last cluster in which a whole walk found nothing.
	fruitless inputs
	// tried are the units that walks have tried since the last one that got to its end in time.
	tried sets.Set[attempt]
}

type inputs struct {
	// changedAt moves with every change that core knows to matter, and every five minutes.
	changedAt time.Time
	choices   fingerprint.Sum
}

// attempt includes the class, so that a node whose priority has changed is tried again at once.
type attempt struct {
	name  string
	class order.Class
}

func attemptAt(u pack.Unit) attempt {
	return attempt{name: u[0].Claim.Name, class: u.Last().Rank.Class}
}

func (c *consolidator) inputs(p *pass, units []pack.Unit) inputs {
	limits := p.queue.Limits
	s := inputs{changedAt: c.Cluster.ConsolidationState()}
	for _, u := range units {
		s.choices += fingerprint.Of(fmt.Sprint(attemptAt(u), len(u), limits.Allow(u), limits.Budgets[u.Pool()].Free))
	}
	s.choices += fingerprint.Of(limits.Cap.Free)
	return s
}

// walk goes down the priorities. Within one it tries each unit, and then lets core look for nodes that can only be
// merged; the last try is over all that are mergeable, so that differing priorities lose no merge.
func (c *consolidator) walk(ctx context.Context, p *pass, memory *walkMemory, units, mergeable []pack.Unit) (coredisruption.Command, error) {
	now := c.inputs(p, mergeable)
	if now == memory.fruitless {
		return coredisruption.Command{}, nil
	}
	if memory.tried == nil {
		memory.tried = sets.New[attempt]()
	}
	w := walker{search: c, memory: memory, pass: p, limits: p.queue.Limits, deadline: c.Clock.Now().Add(coredisruption.SingleNodeConsolidationTimeoutDuration)}
	command, err := w.run(ctx, groupsFirst(slices.Clone(units)), mergeable)
	if w.timedOut {
		coredisruption.ConsolidationTimeoutsTotal.Inc(adapter.TimeoutLabels(c.single.ConsolidationType()))
		return command, err
	}
	memory.tried = nil
	if err == nil && command.Decision() == coredisruption.NoOpDecision {
		memory.fruitless = now
	}
	return command, err
}

func groupsFirst(units []pack.Unit) []pack.Unit {
	slices.SortStableFunc(units, func(a, b pack.Unit) int {
		if byClass := a.Last().Rank.Class.Compare(b.Last().Rank.Class); byClass != 0 {
			return byClass
		}
		return min(len(b), 2) - min(len(a), 2)
	})
	return units
}

type walker struct {
	search   *consolidator
	pass     *pass
	memory   *walkMemory
	limits   pack.Limits
	deadline time.Time
	timedOut bool
}

func (w *walker) run(ctx context.Context, units, mergeable []pack.Unit) (coredisruption.Command, error) {
	bands := lo.PartitionBy(units, func(u pack.Unit) order.Class {
		return order.Class{Protected: u.Last().Rank.Protected, Priority: u.Last().Rank.Priority}
	})
	rest := units
	for _, band := range bands {
		for _, u := range band {
			rest = rest[1:]
			if command, err := w.try(ctx, u, rest); err != nil || w.timedOut || command.Decision() != coredisruption.NoOpDecision {
				return command, err
			}
		}
		if len(bands) > 1 {
			if command, err := w.merge(ctx, band); err != nil || command.Decision() != coredisruption.NoOpDecision {
				return command, err
			}
		}
	}
	return w.merge(ctx, mergeable)
}

// try returns a command for the unit and as many of the following ones as can go with it.
func (w *walker) try(ctx context.Context, u pack.Unit, following []pack.Unit) (coredisruption.Command, error) {
	if !w.limits.Allow(u) || w.memory.tried.Has(attemptAt(u)) {
		return coredisruption.Command{}, nil
	}
	w.timedOut = w.search.Clock.Now().After(w.deadline)
	if w.timedOut {
		return coredisruption.Command{}, nil
	}
	command, err := w.search.askCore(ctx, w.pass.candidatesOf(u))
	if err != nil || command.Decision() == coredisruption.NoOpDecision {
		w.memory.tried.Insert(attemptAt(u))
		return coredisruption.Command{}, err
	}
	left := w.limits.After(u)
	left.Cap.Free = min(left.Cap.Free, core.MaxCommandSize-len(u))
	return w.grow(ctx, command, surge.Apart(append([]pack.Unit{u}, pack.Pick(following, left)...))[1:])
}

// grow bisects for the longest run of further units that can go in the same command.
func (w *walker) grow(ctx context.Context, command coredisruption.Command, further []pack.Unit) (coredisruption.Command, error) {
	base := command.Candidates
	deadline := w.search.Clock.Now().Add(coredisruption.MultiNodeConsolidationTimeoutDuration)
	for fits, tooMany := 0, len(further)+1; tooMany-fits > 1 && w.search.Clock.Now().Before(deadline); {
		middle := (fits + tooMany) / 2
		larger, _, err := w.search.together(ctx, slices.Concat(base, w.pass.candidatesOf(further[:middle]...)))
		if err != nil {
			return coredisruption.Command{}, err
		}
		if larger.Decision() == coredisruption.NoOpDecision {
			tooMany = middle
		} else {
			fits, command = middle, larger
		}
	}
	return command, nil
}

// merge runs core's multi-node search over single nodes. It takes any prefix that works, so it cannot be trusted with groups.
func (w *walker) merge(ctx context.Context, units []pack.Unit) (coredisruption.Command, error) {
	singles := lo.Filter(units, func(u pack.Unit, _ int) bool { return len(u) == 1 })
	// In core's order, so that the budget goes to the nodes that stock would have merged.
	picked := pack.Pick(surge.Apart(pack.Units(pack.Nodes(singles...), w.pass.order().Unclassed())), w.limits)
	if len(picked) < 2 {
		return coredisruption.Command{}, nil
	}
	return w.search.askMulti(ctx, w.pass.candidatesOf(picked...))
}
