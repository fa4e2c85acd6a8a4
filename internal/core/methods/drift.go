package methods

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	disruptionevents "sigs.k8s.io/karpenter/pkg/controllers/disruption/events"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"

	"github.com/karpenter-scaledown/scaledown/internal/core/adapter"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// steeringTime is how long the start of a rollout waits for all its nodes to be found drifted and steered. Any sooner,
// and the first pods would move to one that is not yet.
const steeringTime = 5 * time.Second

type drift struct {
	coredisruption.Method
	*Set
}

// ComputeCommands offers core one unit at a time, since it would sort a list its own way.
func (d *drift) ComputeCommands(ctx context.Context, budgets map[string]int, candidates ...*coredisruption.Candidate) ([]coredisruption.Command, error) {
	p, err := d.beginDrift(ctx, decide.ByDrift, d.Class(), budgets, candidates)
	if err != nil || p == nil {
		return nil, err
	}
	decisions := p.decisions
	p, err = d.askWaitingGroups(ctx, p, d.driftVerdicts, func(ctx context.Context, unit []*coredisruption.Candidate) (coredisruption.Command, error) {
		return d.replace(ctx, decisions, unit)
	})
	if err != nil {
		return nil, err
	}
	for units := p.queue.Units; ; {
		picked := p.queue.Pick(units)
		if len(picked) == 0 {
			return nil, nil
		}
		for _, u := range picked {
			command, err := d.replace(ctx, p.decisions, p.candidatesOf(u))
			if err != nil {
				return nil, err
			}
			if commands, err := d.admit(ctx, p, command, whole); err != nil {
				return nil, err
			} else if len(commands) > 0 {
				return commands, nil
			}
		}
		units = pack.Without(units, picked)
	}
}

// replace asks core for the command that replaces one unit, and notes the verdict.
func (d *drift) replace(ctx context.Context, decisions *decide.Decisions, candidates []*coredisruption.Candidate) (command coredisruption.Command, err error) {
	if len(candidates) > 1 || d.ParallelDrift {
		command, err = d.replaceTogether(ctx, candidates)
	}
	// Core's own method also reports a refusal, and may terminate first for a capacity reservation.
	if len(candidates) == 1 && err == nil && command.Decision() == coredisruption.NoOpDecision {
		command, err = first(d.Method.ComputeCommands(adapter.OnlyAsking(ctx), countByPool(candidates), candidates...))
	}
	verdict := failed
	if err == nil {
		if command.Decision() == coredisruption.NoOpDecision {
			return command, nil
		}
		nodes := lo.Map(candidates, func(c *coredisruption.Candidate, _ int) *inventory.Node { return decisions.Node(c.NodeClaim.UID) })
		command, verdict, err = d.keepFloors(ctx, nodes, command)
	}
	d.driftVerdicts.putAll(candidates, verdict)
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
		d.driftVerdicts.putAll(candidates, noPlace(results.NonPendingPodSchedulingErrors(), candidates[0].NodePool.Name))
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
func (s *Set) beginDrift(ctx context.Context, method decide.Method, class string, budgets map[string]int, candidates []*coredisruption.Candidate) (*pass, error) {
	p, err := s.begin(ctx, method, budgets, candidates)
	if err != nil {
		return nil, err
	}
	if s.SteerFromDrifted && s.awaitsSteering(p) {
		return nil, nil
	}
	if p, err = s.withGroups(ctx, p, class, func(context.Context, *coredisruption.Candidate) bool { return true }); err != nil {
		return nil, err
	}
	return s.withoutBackedOff(p), nil
}

// withoutBackedOff leaves out the pools that core has backed off from. It would pass over them without a verdict, and
// is not even asked about a group, or under --parallel-drift.
func (s *Set) withoutBackedOff(p *pass) *pass {
	offered := lo.Reject(lo.Values(p.candidates), func(c *coredisruption.Candidate, _ int) bool {
		until, holds := s.Backoff(c.NodePool)
		if holds {
			s.driftVerdicts.put(c.NodeClaim.UID, decide.Verdict{Finding: decide.BackedOff, Until: until})
		} else if s.driftVerdicts.get(c.NodeClaim.UID).Finding == decide.BackedOff {
			s.driftVerdicts.put(c.NodeClaim.UID, decide.Verdict{})
		}
		return holds
	})
	if len(offered) == len(p.candidates) {
		return p
	}
	return newPass(p.decisions, p.method, p.budgets(), offered)
}

// awaitsSteering reports whether drift should pass, because a rollout's nodes are still being found or tainted. The
// taint is only an aid, so a Node that cannot be written holds nothing up for longer than steeringTime.
func (s *Set) awaitsSteering(p *pass) bool {
	inv := p.decisions.Inventory
	untainted := lo.SomeBy(p.decisions.SteeredForDrift().UnsortedList(), func(n *inventory.Node) bool {
		return n.Node != nil && !n.Leaving() && !inventory.HasDriftedTaint(n.Node)
	})
	if !untainted || s.untaintedSince.IsZero() {
		s.untaintedSince = lo.Ternary(untainted, inv.Now, time.Time{})
	}
	// The taint follows the condition, which for a node that has long been too old is later than DriftedAt.
	found := slices.ContainsFunc(inv.Nodes, func(n *inventory.Node) bool {
		marked := inventory.Condition(n.Claim, v1.ConditionTypeDrifted)
		return p.candidate(n) != nil && marked.IsTrue() && inv.Now.Sub(marked.LastTransitionTime.Time) >= steeringTime
	})
	return !found || untainted && inv.Now.Sub(s.untaintedSince) < steeringTime
}
