package methods

import (
	"context"
	"errors"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
)

// askCore returns the consolidation of one unit, if there is one, and otherwise notes why not.
func (c *consolidator) askCore(ctx context.Context, unit []*coredisruption.Candidate) (coredisruption.Command, error) {
	if len(unit) == 1 {
		return c.askSingle(ctx, c.fresh().single, countByPool(unit), unit)
	}
	command, verdict, err := c.together(ctx, unit)
	c.consolidationVerdicts.putAll(unit, verdict)
	c.blamePreferences(ctx, unit)
	return command, err
}

// together returns the consolidation of exactly these nodes, if there is one. The verdict says why not.
func (c *consolidator) together(ctx context.Context, candidates []*coredisruption.Candidate) (coredisruption.Command, decide.Verdict, error) {
	results, err := c.simulate(ctx, candidates, scheduling.IsConsolidationSimulation)
	switch {
	case errors.Is(err, errCandidateLeaving):
		return coredisruption.Command{}, decide.Verdict{}, nil
	case err != nil:
		return coredisruption.Command{}, failed, err
	case !results.AllNonPendingPodsScheduled():
		return coredisruption.Command{}, noPlace(results.NonPendingPodSchedulingErrors(), candidates[0].NodePool.Name), nil
	case len(results.NewNodeClaims) > 1:
		return coredisruption.Command{}, decide.Verdict{Finding: decide.NeedsSeveralNodes, Count: len(results.NewNodeClaims)}, nil
	case len(results.NewNodeClaims) == 0:
		command := coredisruption.Command{Candidates: candidates, Results: results}
		if approved, _ := coredisruption.EvaluateBalancedMove(ctx, command, c.totals); !approved {
			return coredisruption.Command{}, savesTooLittle, nil
		}
		return command, canGo, nil
	// An empty node is a candidate even if its instance type is unknown, and core's pricing would panic on it.
	case slices.ContainsFunc(candidates, (*coredisruption.Candidate).IsEmpty) && !c.typesKnown(ctx, candidates):
		return coredisruption.Command{}, nothingCheaper, nil
	}
	// Whether a replacement pays is for core to say, and it says so only within its own search.
	command, err := c.askMulti(ctx, candidates)
	if len(command.Candidates) < len(candidates) {
		return coredisruption.Command{}, nothingCheaper, err
	}
	return command, canGo, nil
}

// typesKnown takes nodes of one pool or several. A price does not tell, since a provider may price a node of any type.
func (c *consolidator) typesKnown(ctx context.Context, candidates []*coredisruption.Candidate) bool {
	for _, ofPool := range lo.GroupBy(candidates, func(c *coredisruption.Candidate) string { return c.NodePool.Name }) {
		offered, err := c.CloudProvider.GetInstanceTypes(ctx, ofPool[0].NodePool)
		if err != nil || !lo.Every(
			lo.Map(offered, func(t *cloudprovider.InstanceType, _ int) string { return t.Name }),
			lo.Map(ofPool, func(c *coredisruption.Candidate, _ int) string { return c.Labels()[corev1.LabelInstanceTypeStable] }),
		) {
			return false
		}
	}
	return true
}

// askSingle asks core's single-node method, and fills in the verdicts that it gives no event for.
func (c *consolidator) askSingle(ctx context.Context, method *coredisruption.SingleNodeConsolidation, budgets map[string]int, candidates []*coredisruption.Candidate) (coredisruption.Command, error) {
	start, heard := c.Clock.Now(), c.consolidationVerdicts.watch()
	command, err := first(method.ComputeCommands(ctx, budgets, slices.Clone(candidates)...))
	for _, candidate := range candidates {
		if heard(candidate.NodeClaim.UID) {
			c.blamePreferences(ctx, []*coredisruption.Candidate{candidate})
		}
	}
	// Having stopped early, it has not looked at all of them.
	if err != nil || command.Decision() != coredisruption.NoOpDecision || c.Clock.Since(start) > coredisruption.SingleNodeConsolidationTimeoutDuration {
		return command, err
	}
	for _, candidate := range candidates {
		if budgets[candidate.NodePool.Name] > 0 && !heard(candidate.NodeClaim.UID) {
			balanced := candidate.NodePool.Spec.Disruption.ConsolidationPolicy.IsBalanced()
			c.consolidationVerdicts.put(candidate.NodeClaim.UID, lo.Ternary(balanced, savesTooLittle, failed))
		}
	}
	return command, nil
}

// fresh returns methods for asking about one unit. Core's methods call markConsolidated when they find nothing, which
// skips the whole cluster for 5 minutes.
func (c *consolidator) fresh() coreMethods {
	methods := c.newCoreMethods()
	methods.multi.SetNodePoolTotals(c.totals)
	methods.single.SetNodePoolTotals(c.totals)
	return methods
}

// askMulti gives core's multi-node method candidates that are within the budgets already, in a list that it may sort.
func (c *consolidator) askMulti(ctx context.Context, candidates []*coredisruption.Candidate) (coredisruption.Command, error) {
	return first(c.fresh().multi.ComputeCommands(ctx, countByPool(candidates), slices.Clone(candidates)...))
}

func countByPool(candidates []*coredisruption.Candidate) map[string]int {
	return lo.CountValuesBy(candidates, func(c *coredisruption.Candidate) string { return c.NodePool.Name })
}
