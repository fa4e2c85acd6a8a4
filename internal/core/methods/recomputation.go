package methods

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
)

// recomputation validates the consolidation of a group that core's validator would refuse: for having empty members, or
// NotReady ones, which it charges to the budget twice. It waits, works the command out again, and requires the same kind of answer.
type recomputation struct{ *consolidator }

func (r recomputation) Validate(ctx context.Context, command coredisruption.Command, delay time.Duration) (coredisruption.Command, error) {
	select {
	case <-ctx.Done():
		return coredisruption.Command{}, ctx.Err()
	case <-r.Clock.After(delay):
	}
	candidates, err := r.stillCandidates(ctx, command.Candidates)
	if err != nil {
		return coredisruption.Command{}, err
	}
	again, _, err := r.together(ctx, candidates)
	if err != nil {
		return coredisruption.Command{}, err
	}
	if again.Decision() != command.Decision() {
		return coredisruption.Command{}, coredisruption.NewSchedulingValidationError(errors.New("the simulation has another result"))
	}
	// A pod may have been nominated while the simulation ran.
	_, err = r.stillCandidates(ctx, candidates)
	return again, err
}

func (r recomputation) stillCandidates(ctx context.Context, before []*coredisruption.Candidate) ([]*coredisruption.Candidate, error) {
	wanted := lo.KeyBy(before, func(c *coredisruption.Candidate) types.UID { return c.NodeClaim.UID })
	candidates, err := r.candidates(ctx, r.multi.Class(), func(ctx context.Context, c *coredisruption.Candidate) bool {
		return wanted[c.NodeClaim.UID] != nil && lo.Ternary[coredisruption.Method](c.IsEmpty(), r.emptiness, r.multi).ShouldDisrupt(ctx, c)
	})
	if err != nil {
		return nil, err
	}
	if len(candidates) < len(before) {
		return nil, coredisruption.NewChurnValidationError(fmt.Errorf("%d nodes are no longer candidates", len(before)-len(candidates)))
	}
	budgets, err := r.budgets(ctx)
	if err != nil {
		return nil, err
	}
	prepaid, err := r.prepaidNow(ctx, r.multi.Reason())
	if err != nil {
		return nil, err
	}
	for pool, count := range countByPool(lo.Reject(candidates, func(c *coredisruption.Candidate, _ int) bool { return prepaid.Has(c.NodeClaim.UID) })) {
		if count > budgets[pool] {
			return nil, coredisruption.NewBudgetValidationError(fmt.Errorf("the budget of nodepool %s no longer allows %d nodes", pool, count))
		}
	}
	return candidates, nil
}
