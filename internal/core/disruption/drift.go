package disruption

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/log"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	disruptionevents "sigs.k8s.io/karpenter/pkg/controllers/disruption/events"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// steeringTime is how long the start of a rollout waits for all its nodes to be found drifted and steered. Any sooner,
// and the first pods would move to one that is not yet.
const steeringTime = 5 * time.Second

type drift struct {
	coredisruption.Method
	*executor
}

// ComputeCommands offers core one unit at a time, since it would sort a list its own way.
func (d *drift) ComputeCommands(ctx context.Context, budgets map[string]int, candidates ...*coredisruption.Candidate) ([]coredisruption.Command, error) {
	p, err := d.beginDrift(ctx, decide.ByDrift, d.Class(), budgets, candidates)
	if err != nil || p == nil {
		return nil, err
	}
	p, err = d.askWaitingGroups(ctx, p, &d.Observer.drift, func(group []*coredisruption.Candidate) error { return lo.T2(d.replace(ctx, group)).B })
	if err != nil {
		return nil, err
	}
	for units := p.queue.Units; ; {
		picked := p.queue.Pick(units)
		if len(picked) == 0 {
			return nil, nil
		}
		for _, u := range picked {
			command, err := d.replace(ctx, p.candidatesOf(u))
			if err != nil {
				return nil, err
			}
			if commands, err := d.admit(ctx, p, command, whole); err != nil {
				return nil, err
			} else if len(commands) > 0 {
				d.saveTurn(ctx, u.Pool())
				return commands, nil
			}
		}
		units = pack.Without(units, picked)
	}
}

// replace asks core for the command that replaces one unit, and notes the verdict.
func (d *drift) replace(ctx context.Context, candidates []*coredisruption.Candidate) (command coredisruption.Command, err error) {
	if len(candidates) > 1 || d.ParallelDrift {
		command, err = d.replaceTogether(ctx, candidates)
	}
	// Core's own method also reports a refusal, and may terminate first for a capacity reservation.
	if len(candidates) == 1 && err == nil && command.Decision() == coredisruption.NoOpDecision {
		command, err = first(d.Method.ComputeCommands(ctx, countByPool(candidates), candidates...))
	}
	if err != nil {
		d.Observer.drift.putAll(candidates, failed)
	}
	d.Observer.drift.putAll(command.Candidates, canGo)
	return command, err
}

// replaceTogether makes one simulation for the whole unit, or a group's members would count on each other's room.
func (d *drift) replaceTogether(ctx context.Context, candidates []*coredisruption.Candidate) (coredisruption.Command, error) {
	results, err := d.simulate(ctx, candidates)
	if errors.Is(err, errCandidateLeaving) {
		return coredisruption.Command{}, nil
	} else if err != nil {
		return coredisruption.Command{}, err
	}
	if d.ParallelDrift {
		acceptBootingHosts(results)
	}
	switch {
	case results.AllNonPendingPodsScheduled():
	case len(candidates) == 1:
		return coredisruption.Command{}, nil
	default:
		d.Observer.drift.putAll(candidates, noPlace(results.NonPendingPodSchedulingErrors(), candidates[0].NodePool.Name))
		for _, c := range candidates {
			d.Recorder.Publish(disruptionevents.Blocked(c.Node, c.NodeClaim, "For its group, "+results.NonPendingPodSchedulingErrors())...)
		}
		return coredisruption.Command{}, nil
	}
	return coredisruption.Command{
		Candidates: candidates,
		Results:    results,
		Replacements: lo.Map(results.NewNodeClaims, func(claim *scheduling.NodeClaim, _ int) *coredisruption.Replacement {
			return &coredisruption.Replacement{NodeClaim: claim}
		}),
	}, nil
}

// beginDrift starts a pass of either drift method. It returns nil while a rollout is still being steered.
func (s *executor) beginDrift(ctx context.Context, method decide.Method, class string, budgets map[string]int, candidates []*coredisruption.Candidate) (*pass, error) {
	p, err := s.begin(ctx, method, budgets, candidates)
	if err != nil {
		return nil, err
	}
	inv := p.decisions.Inventory
	// The taint follows the condition, which for a node that has long been too old is later than DriftedAt.
	steered := func(n *inventory.Node) bool {
		marked := inventory.Condition(n.Claim, v1.ConditionTypeDrifted)
		return p.candidate(n) != nil && marked.IsTrue() && inv.Now.Sub(marked.LastTransitionTime.Time) >= steeringTime
	}
	if s.SteerFromDrifted && !slices.ContainsFunc(inv.Nodes, steered) {
		return nil, nil
	}
	return s.withGroups(ctx, p, class, func(context.Context, *coredisruption.Candidate) bool { return true })
}

// saveTurn records the turn of a paced pool before core starts the commands that may begin it. They go on after a
// failure: the tracker remembers the turn, and its controller tries again.
func (s *executor) saveTurn(ctx context.Context, pools ...*inventory.Pool) {
	if !slices.ContainsFunc(pools, func(pool *inventory.Pool) bool { return pool.Keys.Rollout.Paced() }) {
		return
	}
	decisions, err := s.Tracker.Decide(ctx)
	if err == nil {
		err = s.Tracker.SaveTurns(ctx, s.Writer, lo.MapToSlice(decisions.Inventory.Pools, func(_ string, pool *inventory.Pool) *v1.NodePool { return pool.NodePool }))
	}
	if err != nil {
		log.FromContext(ctx).Error(err, "failed recording the rollout's turn")
	}
}
