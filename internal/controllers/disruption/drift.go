package disruption

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	core "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	disruptionevents "sigs.k8s.io/karpenter/pkg/controllers/disruption/events"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/order"
	"github.com/karpenter-scaledown/scaledown/internal/pack"
)

// steeringTime is how long the start of a rollout waits for all its nodes to be found drifted and steered. Any sooner,
// and the first pods would move to one that is not yet.
const steeringTime = 5 * time.Second

type drift struct {
	core.Method
	*shared
}

// ComputeCommands offers core one unit at a time, since it would sort a list its own way.
func (d *drift) ComputeCommands(ctx context.Context, budgets map[string]int, candidates ...*core.Candidate) ([]core.Command, error) {
	p, units, err := d.beginDrift(ctx, d.Method, budgets, candidates)
	if err != nil {
		return nil, err
	}
	for {
		picked := pack.Pick(units, p.limits)
		if len(picked) == 0 {
			return nil, nil
		}
		for _, u := range picked {
			command, err := d.replace(ctx, budgets, p.candidatesOf(u))
			if err != nil {
				d.Verdicts.drift.putAll(p.candidatesOf(u), failed)
				return nil, err
			}
			d.Verdicts.drift.putAll(command.Candidates, canGo)
			if commands, err := d.admit(ctx, p, order.ByTimeDrifted, command, whole); err != nil || len(commands) > 0 {
				d.failures.attempt(d.started)
				return commands, err
			}
		}
		units = pack.Without(units, picked)
	}
}

func (d *drift) replace(ctx context.Context, budgets map[string]int, candidates []*core.Candidate) (core.Command, error) {
	if len(candidates) == 1 {
		return first(d.Method.ComputeCommands(ctx, maps.Clone(budgets), candidates...))
	}
	// One simulation for the whole group, or its members would count on each other's room.
	results, err := d.simulate(ctx, candidates)
	if errors.Is(err, errCandidateLeaving) {
		return core.Command{}, nil
	} else if err != nil {
		return core.Command{}, err
	}
	if !results.AllNonPendingPodsScheduled() {
		d.Verdicts.drift.putAll(candidates, noPlace(results.NonPendingPodSchedulingErrors()))
		for _, c := range candidates {
			d.Recorder.Publish(disruptionevents.Blocked(c.Node, c.NodeClaim, "For its group, "+results.NonPendingPodSchedulingErrors())...)
		}
		return core.Command{}, nil
	}
	return core.Command{
		Candidates: candidates,
		Results:    results,
		Replacements: lo.Map(results.NewNodeClaims, func(claim *scheduling.NodeClaim, _ int) *core.Replacement {
			return &core.Replacement{NodeClaim: claim}
		}),
	}, nil
}

// beginDrift starts a pass of either drift method, and returns the units that it may replace.
func (s *shared) beginDrift(ctx context.Context, method core.Method, budgets map[string]int, candidates []*core.Candidate) (*pass, []pack.Unit, error) {
	p, err := s.begin(ctx, method.Reason(), budgets, candidates)
	if err != nil {
		return nil, nil, err
	}
	if s.SteerFromDrifted && !slices.ContainsFunc(p.nodes, func(n *inventory.Node) bool { return p.inv.Now.Sub(n.DriftedAt) >= steeringTime }) {
		return p, nil, nil
	}
	if err := s.completeGroups(ctx, p, method.Class(), func(context.Context, *core.Candidate) bool { return true }); err != nil {
		return nil, nil, err
	}
	resting := s.failures.resting(p.inv)
	return p, lo.Reject(pack.Units(p.nodes, order.ByTimeDrifted), func(u pack.Unit, _ int) bool { return resting.Has(u.Pool().Name) }), nil
}
