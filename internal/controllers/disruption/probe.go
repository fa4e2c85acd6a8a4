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

	"github.com/karpenter-scaledown/scaledown/internal/blockers"
)

// probe returns the consolidation of exactly these nodes, if there is one. The verdict says why not.
func (c *consolidator) probe(ctx context.Context, candidates []*core.Candidate) (core.Command, blockers.Verdict, error) {
	if len(candidates) == 1 {
		command, err := c.askSingle(ctx, c.fresh().single, countByPool(candidates), candidates)
		return command, c.Verdicts.consolidation.get(candidates[0].NodeClaim.UID), err
	}
	results, err := c.simulate(ctx, candidates, scheduling.IsConsolidationSimulation)
	switch {
	case errors.Is(err, errCandidateLeaving):
		return core.Command{}, blockers.Verdict{}, nil
	case err != nil:
		return core.Command{}, failed, err
	case !results.AllNonPendingPodsScheduled():
		return core.Command{}, noPlace(results.NonPendingPodSchedulingErrors()), nil
	case len(results.NewNodeClaims) > 1:
		return core.Command{}, needsNodes(len(results.NewNodeClaims)), nil
	case len(results.NewNodeClaims) == 0:
		command := core.Command{Candidates: candidates, Results: results}
		if approved, _ := core.EvaluateBalancedMove(ctx, command, c.totals); !approved {
			return core.Command{}, savesTooLittle, nil
		}
		return command, canGo, nil
	// An empty node is a candidate even if its instance type is unknown, and core's pricing would panic on it.
	case slices.ContainsFunc(candidates, func(c *core.Candidate) bool { return c.IsEmpty() && c.Price == 0 }):
		return core.Command{}, nothingCheaper, nil
	}
	// Whether a replacement pays is for core to say, and it says so only within its own search.
	command, err := c.askMulti(ctx, candidates)
	if len(command.Candidates) < len(candidates) {
		return core.Command{}, nothingCheaper, err
	}
	return command, canGo, nil
}

// askSingle asks core's single-node method, and fills in the verdicts that it gives no event for.
func (c *consolidator) askSingle(ctx context.Context, method *core.SingleNodeConsolidation, budgets map[string]int, candidates []*core.Candidate) (core.Command, error) {
	start, heard := c.Source.Clock.Now(), c.Verdicts.consolidation.watch()
	command, err := first(method.ComputeCommands(ctx, budgets, slices.Clone(candidates)...))
	// Having stopped early, it has not looked at all of them.
	if err != nil || command.Decision() != core.NoOpDecision || c.Source.Clock.Since(start) > core.SingleNodeConsolidationTimeoutDuration {
		return command, err
	}
	for _, candidate := range candidates {
		if budgets[candidate.NodePool.Name] > 0 && !heard(candidate.NodeClaim.UID) {
			balanced := candidate.NodePool.Spec.Disruption.ConsolidationPolicy.IsBalanced()
			c.Verdicts.consolidation.put(candidate.NodeClaim.UID, lo.Ternary(balanced, savesTooLittle, failed))
		}
	}
	return command, nil
}

// fresh returns methods that have no memory. The lasting ones would take a no for one node as a no for all.
func (c *consolidator) fresh() toolkit {
	tools := c.newToolkit()
	tools.multi.SetNodePoolTotals(c.totals)
	tools.single.SetNodePoolTotals(c.totals)
	return tools
}

// askMulti gives core's multi-node method candidates that are within the budgets already, in a list that it may sort.
func (c *consolidator) askMulti(ctx context.Context, candidates []*core.Candidate) (core.Command, error) {
	return first(c.fresh().multi.ComputeCommands(ctx, countByPool(candidates), slices.Clone(candidates)...))
}

func countByPool(candidates []*core.Candidate) map[string]int {
	return lo.CountValuesBy(candidates, func(c *core.Candidate) string { return c.NodePool.Name })
}

// recomputation validates the consolidation of a group that core's validator would refuse: for having empty members, or
// NotReady ones, which it charges to the budget twice. It waits, works the command out again, and requires the same kind of answer.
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
	again, _, err := r.probe(ctx, candidates)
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
	budgets, err := r.budgets(ctx)
	if err != nil {
		return nil, err
	}
	prepaid, err := r.prepaidNow(ctx, r.multi.Reason())
	if err != nil {
		return nil, err
	}
	for pool, count := range countByPool(lo.Reject(candidates, func(c *core.Candidate, _ int) bool { return prepaid.Has(c.NodeClaim.UID) })) {
		if count > budgets[pool] {
			return nil, core.NewBudgetValidationError(fmt.Errorf("the budget of nodepool %s no longer allows %d nodes", pool, count))
		}
	}
	return candidates, nil
}
