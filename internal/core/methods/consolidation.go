package methods

import (
	"context"
	"maps"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// consolidator stands behind both of core's consolidation methods. Pools without priorities or groups are left to
// those methods, as in stock. The other pools get a walk over the order, in the multi-node method's turn.
type consolidator struct {
	*Set
	// coreMethods last, so that they remember when they last found nothing.
	coreMethods
	totals map[string]coredisruption.NodePoolTotals
	// The walk over the nodes that go before those of the plain pools, and the one over those that go after them.
	before, after walkMemory
	// handover is a command of one node from the multi-node method's turn, if that has searched everything. The
	// single-node method returns it, so that core's metrics count it under that type.
	handover *coredisruption.Command
	// nodes are those of the current pass.
	nodes       map[types.UID]*inventory.Node
	preferences map[types.UID]preferenceCheck
}

func newConsolidator(s *Set) *consolidator {
	return &consolidator{Set: s, coreMethods: s.newCoreMethods(), preferences: map[types.UID]preferenceCheck{}}
}

// SetNodePoolTotals passes on what Balanced scores against. Without it, that policy would approve everything.
func (c *consolidator) SetNodePoolTotals(totals map[string]coredisruption.NodePoolTotals) {
	c.totals = totals
	c.multi.SetNodePoolTotals(totals)
	c.single.SetNodePoolTotals(totals)
}

func (c *consolidator) beginConsolidation(ctx context.Context, budgets map[string]int, candidates []*coredisruption.Candidate) (*pass, error) {
	p, err := c.begin(ctx, decide.ByConsolidation, budgets, candidates)
	if err != nil {
		return nil, err
	}
	c.nodes = lo.KeyBy(p.decisions.Inventory.Nodes, func(n *inventory.Node) types.UID { return n.Claim.UID })
	maps.DeleteFunc(c.preferences, func(uid types.UID, _ preferenceCheck) bool { return c.nodes[uid] == nil })
	return c.withGroups(ctx, p, c.multi.Class(), c.emptiness.ShouldDisrupt)
}

// end lets go of the pass's nodes, each of which keeps its whole inventory in memory.
func (c *consolidator) end() { c.nodes = nil }

type multiNode struct {
	coredisruption.Method
	*consolidator
}

func (m multiNode) ComputeCommands(ctx context.Context, budgets map[string]int, candidates ...*coredisruption.Candidate) ([]coredisruption.Command, error) {
	m.handover = nil
	defer m.end()
	p, err := m.beginConsolidation(ctx, budgets, candidates)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(p.queue.Units, reordered) {
		command, err := m.multiAsStock(ctx, p, p.queue.Units)
		if err != nil {
			return nil, err
		}
		return m.finish(ctx, p, m.multiValidator, command)
	}
	p, err = m.askWaitingGroups(ctx, p, m.consolidationVerdicts, m.askCore)
	if err != nil {
		return nil, err
	}
	command, err := m.search(ctx, p)
	if err != nil || len(command.Candidates) < 2 {
		m.handover = &command
		return nil, err
	}
	validator := m.multiValidator
	if slices.ContainsFunc(command.Candidates, (*coredisruption.Candidate).IsEmpty) || slices.ContainsFunc(command.Candidates, p.prepaid) {
		validator = recomputation{m.consolidator}
	}
	return m.finish(ctx, p, validator, command)
}

func reordered(u pack.Unit) bool { return u.Pool().Reorders() }

// search lets priority decide between the pools that have keys and the plain ones, all of whose nodes have priority 0.
func (c *consolidator) search(ctx context.Context, p *pass) (coredisruption.Command, error) {
	keyed, plain := lo.FilterReject(p.queue.Units, func(u pack.Unit, _ int) bool { return reordered(u) })
	if len(plain) == 0 {
		return c.walk(ctx, p, &c.before, keyed, keyed)
	}
	before, after := lo.FilterReject(keyed, func(u pack.Unit, _ int) bool { return u.Last().Rank.Priority >= 0 })
	for _, step := range []func() (coredisruption.Command, error){
		func() (coredisruption.Command, error) { return c.walk(ctx, p, &c.before, before, before) },
		func() (coredisruption.Command, error) { return c.multiAsStock(ctx, p, plain) },
		func() (coredisruption.Command, error) { return c.singleAsStock(ctx, p, plain) },
		func() (coredisruption.Command, error) { return c.walk(ctx, p, &c.after, after, p.queue.Units) },
	} {
		if command, err := step(); err != nil || command.Decision() != coredisruption.NoOpDecision {
			return command, err
		}
	}
	return coredisruption.Command{}, nil
}

type singleNode struct {
	coredisruption.Method
	*consolidator
}

func (s singleNode) ComputeCommands(ctx context.Context, budgets map[string]int, candidates ...*coredisruption.Candidate) ([]coredisruption.Command, error) {
	defer s.end()
	command, searched := lo.FromPtr(s.handover), s.handover != nil
	s.handover = nil
	if searched && command.Decision() == coredisruption.NoOpDecision {
		return nil, nil
	}
	// The node that was handed over may have stopped being a candidate since; the validator will find that.
	p, err := s.beginConsolidation(ctx, budgets, slices.Concat(command.Candidates, candidates))
	if err != nil {
		return nil, err
	}
	if !searched {
		if command, err = s.singleAsStock(ctx, p, lo.Reject(p.queue.Units, func(u pack.Unit, _ int) bool { return reordered(u) })); err != nil {
			return nil, err
		}
	}
	if s.BatchReplacements && command.Decision() == coredisruption.ReplaceDecision {
		return s.replaceInBatch(ctx, p, command)
	}
	return s.finish(ctx, p, s.singleValidator, command)
}

func (c *consolidator) multiAsStock(ctx context.Context, p *pass, units []pack.Unit) (coredisruption.Command, error) {
	candidates := p.candidatesOf(withinLimitsTogether(p.queue.Limits, surge.Apart(units))...)
	// Given no nodes, core would conclude that there are none, and not look again for minutes.
	if len(candidates) == 0 {
		return coredisruption.Command{}, nil
	}
	return first(c.multi.ComputeCommands(ctx, p.budgets(), candidates...))
}

func (c *consolidator) singleAsStock(ctx context.Context, p *pass, units []pack.Unit) (coredisruption.Command, error) {
	method, units := c.single, withinLimitsAlone(p.queue.Limits, units)
	if method.IsConsolidated() {
		// Core does not notice a node becoming a candidate, which would leave it unexplained until the next refresh.
		method, units = c.fresh().single, lo.Reject(units, func(u pack.Unit, _ int) bool { return p.decisions.Refused(u[0].Node, decide.ByConsolidation) })
	}
	if len(units) == 0 {
		return coredisruption.Command{}, nil
	}
	return c.askSingle(ctx, method, p.budgets(), p.candidatesOf(units...))
}

func (c *consolidator) finish(ctx context.Context, p *pass, validator coredisruption.Validator, command coredisruption.Command) ([]coredisruption.Command, error) {
	if command.Decision() == coredisruption.NoOpDecision {
		return nil, nil
	}
	c.consolidationVerdicts.putAll(command.Candidates, canGo)
	// Whatever comes of the command, the nodes need a new simulation if they stay.
	defer c.consolidationVerdicts.putAll(command.Candidates, decide.Verdict{})
	valid, err := c.validate(ctx, validator, command, core.ValidationDelay)
	if err != nil {
		return nil, err
	}
	return c.admit(ctx, p, valid, whole)
}

// budgets returns what consolidation may still take from each pool.
func (c *consolidator) budgets(ctx context.Context) (map[string]int, error) {
	return coredisruption.BuildDisruptionBudgetMapping(ctx, c.Cluster, c.Clock, c.View, c.CloudProvider, c.Recorder, c.multi.Reason())
}

// withinLimitsAlone and withinLimitsTogether trim to the cap and the floors, and leave the budgets to core: it has to
// see that a budget held it back, or it would not look again when the budget's schedule ends.
func withinLimitsAlone(limits pack.Limits, units []pack.Unit) []pack.Unit {
	limits.Budgets = nil
	return lo.Filter(units, func(u pack.Unit, _ int) bool { return limits.Allow(u) })
}

func withinLimitsTogether(limits pack.Limits, units []pack.Unit) []pack.Unit {
	units = withinLimitsAlone(limits, units)
	picked := pack.Pick(units, limits)
	left := limits.After(picked...)
	overBudget := slices.DeleteFunc(pack.Without(units, picked), func(u pack.Unit) bool { return left.Budgets[u.Pool()].Free > 0 })
	return append(picked, overBudget...)
}
