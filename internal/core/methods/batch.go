package methods

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
)

// gatherTime bounds the search for further replacements: beyond it, another validation wait would be cheaper.
const gatherTime = core.ValidationDelay

// replaceInBatch runs a one-for-one replacement together with as many others as the limits allow, under one wait.
// Each stays a command of its own, so a launch that fails holds back only its own node.
func (c *consolidator) replaceInBatch(ctx context.Context, p *pass, lead coredisruption.Command) ([]coredisruption.Command, error) {
	batch, err := c.gather(ctx, p, lead)
	if err != nil {
		return nil, err
	}
	if batch, err = c.fitTogether(ctx, batch); err != nil {
		return nil, err
	}
	c.consolidationVerdicts.putAll(candidatesIn(batch), canGo)
	defer c.consolidationVerdicts.putAll(candidatesIn(batch), decide.Verdict{})
	if batch, err = c.validateAll(ctx, batch); err != nil {
		return nil, err
	}
	admitted, err := c.admit(ctx, p, coredisruption.Command{Candidates: candidatesIn(batch)}, unitByUnit)
	if err != nil || len(admitted) == 0 {
		return nil, err
	}
	batch = lo.Filter(batch, func(command coredisruption.Command, _ int) bool {
		return slices.Contains(admitted[0].Candidates, command.Candidates[0])
	})
	for _, command := range batch {
		markReplacements(p.decisions.Inventory, command)
	}
	c.issued = batch
	return batch, nil
}

// gather goes on down the order for replacements that touch no node that an earlier one touches.
func (c *consolidator) gather(ctx context.Context, p *pass, lead coredisruption.Command) ([]coredisruption.Command, error) {
	singles := lo.Filter(p.queue.Units, func(u pack.Unit, _ int) bool { return len(u) == 1 })
	batch, booked := []coredisruption.Command{lead}, touchedBy(lead)
	limits := p.queue.Limits.After(lo.Filter(singles, func(u pack.Unit, _ int) bool { return u[0].Claim.UID == lead.Candidates[0].NodeClaim.UID })...)
	deadline := c.Clock.Now().Add(gatherTime)
	for _, u := range singles {
		if c.Clock.Now().After(deadline) {
			break
		}
		if !limits.Allow(u) || booked.Has(u[0].Name()) {
			continue
		}
		command, err := c.askCore(ctx, p.candidatesOf(u))
		if err != nil {
			return nil, err
		}
		if command.Decision() != coredisruption.ReplaceDecision || !forOwnPodsOnly(command) {
			continue
		}
		if !booked.HasAny(touchedBy(command).UnsortedList()...) && reservationsHold(batch, command) {
			batch, booked, limits = append(batch, command), booked.Union(touchedBy(command)), limits.After(u)
		}
	}
	return batch, nil
}

// touchedBy names the node that a command removes, and those whose room it counts on for that node's pods.
func touchedBy(command coredisruption.Command) sets.Set[string] {
	names := sets.New(command.Candidates[0].Name())
	for _, node := range command.Results.ExistingNodes {
		if slices.ContainsFunc(node.Pods, ownPod(command)) {
			names.Insert(node.Name())
		}
	}
	return names
}

// reservationsHold reports whether each capacity reservation that the command counts on has room beside the batch. One
// simulation of all would not tell: it falls back on other capacity, while each command stays bound to its reservation.
func reservationsHold(batch []coredisruption.Command, command coredisruption.Command) bool {
	uses := func(command coredisruption.Command, id string) bool {
		requirements := command.Replacements[0].Requirements
		return requirements.Has(cloudprovider.ReservationIDLabel) && slices.Contains(requirements.Get(cloudprovider.ReservationIDLabel).Values(), id)
	}
	for _, instanceType := range command.Replacements[0].InstanceTypeOptions {
		for _, offering := range instanceType.Offerings {
			if offering.CapacityType() != v1.CapacityTypeReserved || !uses(command, offering.ReservationID()) {
				continue
			}
			if lo.CountBy(batch, func(other coredisruption.Command) bool { return uses(other, offering.ReservationID()) }) >= offering.ReservationCapacity {
				return false
			}
		}
	}
	return true
}

// forOwnPodsOnly is false for a replacement that is sized for pending pods too, which each command would buy room for.
func forOwnPodsOnly(command coredisruption.Command) bool {
	return lo.EveryBy(command.Replacements[0].Pods, ownPod(command))
}

func ownPod(command coredisruption.Command) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return pod.Spec.NodeName == command.Candidates[0].Name() }
}

// fitTogether halves the batch until one simulation of all its nodes finds a place for every pod with no more new
// nodes than it has. That covers what they share without naming a node: limits and topology.
func (c *consolidator) fitTogether(ctx context.Context, batch []coredisruption.Command) ([]coredisruption.Command, error) {
	for ; len(batch) > 1; batch = batch[:len(batch)/2] {
		results, err := c.simulate(ctx, candidatesIn(batch), scheduling.IsConsolidationSimulation)
		if errors.Is(err, errCandidateLeaving) {
			continue
		} else if err != nil {
			return nil, err
		}
		if results.AllNonPendingPodsScheduled() && len(results.NewNodeClaims) <= len(batch) {
			break
		}
	}
	return batch, nil
}

// validateAll has core validate each command after one wait, and then checks what only the batch as a whole can break.
func (c *consolidator) validateAll(ctx context.Context, batch []coredisruption.Command) ([]coredisruption.Command, error) {
	var valid []coredisruption.Command
	for i, command := range batch {
		command, err := c.validate(ctx, c.singleValidator, command, lo.Ternary[time.Duration](i == 0, core.ValidationDelay, 0))
		if err != nil {
			return nil, err
		}
		if command.Decision() != coredisruption.NoOpDecision {
			valid = append(valid, command)
		}
	}
	budgets, err := c.budgets(ctx)
	if err != nil {
		return nil, err
	}
	return c.fitTogether(ctx, slices.DeleteFunc(valid, func(command coredisruption.Command) bool {
		budgets[command.Candidates[0].NodePool.Name]--
		return budgets[command.Candidates[0].NodePool.Name] < 0
	}))
}

func candidatesIn(commands []coredisruption.Command) []*coredisruption.Candidate {
	return lo.FlatMap(commands, func(command coredisruption.Command, _ int) []*coredisruption.Candidate { return command.Candidates })
}
