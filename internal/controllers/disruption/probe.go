package disruption

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	core "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
)

// probe returns the consolidation of exactly these nodes, if there is one.
func (c *consolidator) probe(ctx context.Context, candidates []*core.Candidate) (core.Command, error) {
	if len(candidates) == 1 {
		return c.ask(ctx, c.fresh().single, candidates)
	}
	results, err := c.simulate(ctx, candidates, scheduling.IsConsolidationSimulation)
	if err != nil || !results.AllNonPendingPodsScheduled() || len(results.NewNodeClaims) > 1 {
		return core.Command{}, err
	}
	if len(results.NewNodeClaims) == 0 {
		command := core.Command{Candidates: candidates, Results: results}
		approved, _ := core.EvaluateBalancedMove(ctx, command, c.totals)
		return lo.Ternary(approved, command, core.Command{}), nil
	}
	// An empty node is a candidate even if its instance type is unknown, and core's pricing would panic on it.
	if slices.ContainsFunc(candidates, func(c *core.Candidate) bool { return c.IsEmpty() && c.Price == 0 }) {
		return core.Command{}, nil
	}
	// Whether a replacement pays is for core to say, and it says so only within its own search.
	command, err := c.ask(ctx, c.fresh().multi, candidates)
	return lo.Ternary(len(command.Candidates) == len(candidates), command, core.Command{}), err
}

// fresh returns methods that have no memory. The lasting ones would take a no for one node as a no for all.
func (c *consolidator) fresh() toolkit {
	tools := c.newToolkit(c.Recorder)
	tools.multi.SetNodePoolTotals(c.totals)
	tools.single.SetNodePoolTotals(c.totals)
	return tools
}

// ask gives a method candidates that are within the budgets already. It gets its own list, which it sorts.
func (c *consolidator) ask(ctx context.Context, method core.Method, candidates []*core.Candidate) (core.Command, error) {
	return first(method.ComputeCommands(ctx, countByPool(candidates), slices.Clone(candidates)...))
}

func countByPool(candidates []*core.Candidate) map[string]int {
	return lo.CountValuesBy(candidates, func(c *core.Candidate) string { return c.NodePool.Name })
}

// recomputation validates the consolidation of a group with empty members, which core's validator would refuse for being
// empty. It waits, works the command out again, and requires the same kind of answer.
type recomputation struct{ *consolidator }

func (r recomputation) Validate(ctx context.Context, command core.Command, delay time.Duration) (core.Command, error) {
	select {
	case <-ctx.Done():
		return core.Command{}, ctx.Err()
	case <-r.Source.Clock.After(delay):
	}
	candidates, err := r.stillCandidates(ctx, command.Candidates)
	if err != nil {
		return core.Command{}, err
	}
	again, err := r.probe(ctx, candidates)
	if err != nil {
		return core.Command{}, err
	}
	if again.Decision() != command.Decision() {
		return core.Command{}, core.NewSchedulingValidationError(errors.New("the simulation has another result"))
	}
	// A pod may have been nominated while the simulation ran.
	_, err = r.stillCandidates(ctx, candidates)
	return again, err
}

func (r recomputation) stillCandidates(ctx context.Context, before []*core.Candidate) ([]*core.Candidate, error) {
	wanted := lo.KeyBy(before, func(c *core.Candidate) types.UID { return c.NodeClaim.UID })
	candidates, err := r.candidates(ctx, r.multi.Class(), func(ctx context.Context, c *core.Candidate) bool {
		return wanted[c.NodeClaim.UID] != nil && lo.Ternary[core.Method](c.IsEmpty(), r.emptiness, r.multi).ShouldDisrupt(ctx, c)
	})
	if err != nil {
		return nil, err
	}
	if len(candidates) < len(before) {
		return nil, core.NewChurnValidationError(fmt.Errorf("%d nodes are no longer candidates", len(before)-len(candidates)))
	}
	budgets, err := core.BuildDisruptionBudgetMapping(ctx, r.Cluster, r.Source.Clock, r.View, r.Source.CloudProvider, r.Recorder, r.multi.Reason())
	if err != nil {
		return nil, err
	}
	for pool, count := range countByPool(candidates) {
		if count > budgets[pool] {
			return nil, core.NewBudgetValidationError(fmt.Errorf("the budget of nodepool %s no longer allows %d nodes", pool, count))
		}
	}
	return candidates, nil
}
