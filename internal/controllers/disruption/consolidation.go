package disruption

import (
	"context"
	"slices"

	core "sigs.k8s.io/karpenter/pkg/controllers/disruption"

	"github.com/karpenter-scaledown/scaledown/internal/blockers"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/pack"
)

// consolidator stands behind both of core's consolidation methods. Without priorities or groups it asks them as stock
// does. With them it makes one walk over the order, in the multi-node method's turn.
type consolidator struct {
	*shared
	// toolkit lasts, so that its methods remember when they last found nothing.
	toolkit
	totals map[string]core.NodePoolTotals
	memory walkMemory
	// handover is a command of one node from the walk. The single-node method returns it, so that core's metrics
	// count it under that type.
	handover core.Command
}

func newConsolidator(s *shared) *consolidator {
	return &consolidator{shared: s, toolkit: s.newToolkit()}
}

// SetNodePoolTotals passes on what Balanced scores against. Without it, that policy would approve everything.
func (c *consolidator) SetNodePoolTotals(totals map[string]core.NodePoolTotals) {
	c.totals = totals
	c.multi.SetNodePoolTotals(totals)
	c.single.SetNodePoolTotals(totals)
}

type multiNode struct {
	core.Method
	*consolidator
}

func (m multiNode) ComputeCommands(ctx context.Context, budgets map[string]int, candidates ...*core.Candidate) ([]core.Command, error) {
	m.handover = core.Command{}
	p, err := m.begin(ctx, m.Reason(), budgets, candidates)
	if err != nil {
		return nil, err
	}
	if !walks(p) {
		command, err := m.multiAsStock(ctx, budgets, p.candidatesOf(withinLimitsTogether(p)...))
		if err != nil {
			return nil, err
		}
		return m.finish(ctx, p, m.multiValidator, command)
	}
	if err := m.completeGroups(ctx, p, m.Class(), m.emptiness.ShouldDisrupt); err != nil {
		return nil, err
	}
	command, err := m.walk(ctx, p)
	if err != nil || len(command.Candidates) < 2 {
		m.handover = command
		return nil, err
	}
	validator := m.multiValidator
	if slices.ContainsFunc(command.Candidates, (*core.Candidate).IsEmpty) || slices.ContainsFunc(command.Candidates, p.prepaid) {
		validator = recomputation{m.consolidator}
	}
	return m.finish(ctx, p, validator, command)
}

type singleNode struct {
	core.Method
	*consolidator
}

func (s singleNode) ComputeCommands(ctx context.Context, budgets map[string]int, candidates ...*core.Candidate) ([]core.Command, error) {
	command := s.handover
	s.handover = core.Command{}
	p, err := s.begin(ctx, s.Reason(), budgets, candidates)
	if err != nil {
		return nil, err
	}
	if walks(p) {
		// The node may have stopped being a candidate since; the validator will find that.
		p.consider(slices.Concat(command.Candidates, candidates))
	} else if command, err = s.singleAsStock(ctx, budgets, p.candidatesOf(withinLimitsAlone(p)...)); err != nil {
		return nil, err
	}
	if s.BatchReplacements && command.Decision() == core.ReplaceDecision {
		return s.replaceInBatch(ctx, p, command)
	}
	return s.finish(ctx, p, s.singleValidator, command)
}

func walks(p *pass) bool {
	return slices.ContainsFunc(p.nodes, func(n *inventory.Node) bool { return keyed(n.Pool) })
}

func (c *consolidator) multiAsStock(ctx context.Context, budgets map[string]int, candidates []*core.Candidate) (core.Command, error) {
	// Given no nodes, core would conclude that there are none, and not look again for minutes.
	if len(candidates) == 0 {
		return core.Command{}, nil
	}
	return first(c.multi.ComputeCommands(ctx, budgets, candidates...))
}

func (c *consolidator) singleAsStock(ctx context.Context, budgets map[string]int, candidates []*core.Candidate) (core.Command, error) {
	method := c.single
	if method.IsConsolidated() {
		// Core does not notice a node becoming a candidate, which would leave it unexplained until the next refresh.
		method, candidates = c.fresh().single, slices.DeleteFunc(candidates, func(candidate *core.Candidate) bool {
			return c.Verdicts.consolidation.get(candidate.NodeClaim.UID).Reason != ""
		})
	}
	if len(candidates) == 0 {
		return core.Command{}, nil
	}
	return c.askSingle(ctx, method, budgets, candidates)
}

func (c *consolidator) finish(ctx context.Context, p *pass, validator core.Validator, command core.Command) ([]core.Command, error) {
	if command.Decision() == core.NoOpDecision {
		return nil, nil
	}
	c.Verdicts.consolidation.putAll(command.Candidates, canGo)
	// Whatever comes of the command, the nodes need a new simulation if they stay.
	defer c.Verdicts.consolidation.putAll(command.Candidates, blockers.Verdict{})
	valid, err := c.validate(ctx, validator, command, validationDelay)
	if err != nil {
		return nil, err
	}
	return c.admit(ctx, p, p.bySavings(), valid, whole)
}

// budgets returns what consolidation may still take from each pool.
func (c *consolidator) budgets(ctx context.Context) (map[string]int, error) {
	return core.BuildDisruptionBudgetMapping(ctx, c.Cluster, c.Source.Clock, c.View, c.Source.CloudProvider, c.Recorder, c.multi.Reason())
}

// withinLimitsAlone and withinLimitsTogether trim to the cap and the floors, and leave the budgets to core: it has to
// see that a budget held it back, or it would not look again when the budget's schedule ends.
func withinLimitsAlone(p *pass) []pack.Unit {
	limits := pack.Limits{Cap: p.limits.Cap, Spares: p.limits.Spares}
	return slices.DeleteFunc(pack.Units(p.nodes, p.bySavings()), func(u pack.Unit) bool { return !limits.Allow(u) })
}

func withinLimitsTogether(p *pass) []pack.Unit {
	units := withinLimitsAlone(p)
	picked := pack.Pick(units, p.limits)
	left := p.limits.After(picked...)
	overBudget := slices.DeleteFunc(pack.Without(units, picked), func(u pack.Unit) bool { return left.Budgets[u.Pool()].Free > 0 })
	return append(picked, overBudget...)
}
