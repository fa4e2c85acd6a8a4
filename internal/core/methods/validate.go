package methods

import (
	"context"
	"errors"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
)

// coreMethods holds core's consolidation methods with their validation taken out, and the validators by themselves. That
// lets a wrapper ask many questions and wait only once.
type coreMethods struct {
	emptiness *coredisruption.Emptiness
	multi     *coredisruption.MultiNodeConsolidation
	single    *coredisruption.SingleNodeConsolidation

	emptinessValidator, multiValidator, singleValidator coredisruption.Validator
}

func (s *Set) newCoreMethods() coreMethods {
	recorder := s.consolidationVerdicts.recorder(s.Recorder)
	base := coredisruption.MakeConsolidation(s.Clock, s.Cluster, s.View, s.Provisioner, s.CloudProvider, recorder, s.Queue)
	later := coredisruption.WithValidator(unvalidated{})
	return coreMethods{
		emptiness:          coredisruption.NewEmptiness(base, later),
		multi:              coredisruption.NewMultiNodeConsolidation(base, later),
		single:             coredisruption.NewSingleNodeConsolidation(base, later),
		emptinessValidator: coredisruption.NewEmptinessValidator(base),
		multiValidator:     coredisruption.NewMultiConsolidationValidator(base),
		singleValidator:    coredisruption.NewSingleConsolidationValidator(base),
	}
}

type unvalidated struct{}

func (unvalidated) Validate(_ context.Context, command coredisruption.Command, _ time.Duration) (coredisruption.Command, error) {
	return command, nil
}

// validate waits, and returns what is left of the command.
func (s *Set) validate(ctx context.Context, validator coredisruption.Validator, command coredisruption.Command, delay time.Duration) (coredisruption.Command, error) {
	valid, err := validator.Validate(ctx, command, delay)
	if err == nil || !coredisruption.IsValidationError(err) && !s.anyLeaving(command.Candidates) {
		return valid, err
	}
	log.FromContext(ctx).V(1).Info("dropped command that is no longer valid", "command", command.String(), "why", err.Error())
	if _, emptiness := validator.(*coredisruption.EmptinessValidator); !emptiness {
		command.EmitRejectedEvents(s.Recorder, rejection(err))
	}
	return coredisruption.Command{}, nil
}

// rejection gives the words that stock's ConsolidationRejected events have.
func rejection(err error) string {
	switch {
	case errors.As(err, new(*coredisruption.BudgetValidationError)):
		return "budget"
	case errors.As(err, new(*coredisruption.SchedulingValidationError)):
		return "scheduling"
	case errors.As(err, new(*coredisruption.ChurnValidationError)):
		return "churn"
	default:
		return "unknown"
	}
}

// errCandidateLeaving means that something else began to remove a candidate during the pass. That is no failure.
var errCandidateLeaving = errors.New("a candidate is already being removed")

// simulate asks core where the candidates' pods would go.
func (s *Set) simulate(ctx context.Context, candidates []*coredisruption.Candidate, opts ...scheduling.Options) (scheduling.Results, error) {
	results, err := s.Simulate(ctx, opts, candidates...)
	if err != nil && s.anyLeaving(candidates) {
		return results, errCandidateLeaving
	}
	return results, err
}

// anyLeaving stands in for core's errCandidateDeleting, which is not exported.
func (s *Set) anyLeaving(candidates []*coredisruption.Candidate) bool {
	marked := s.Marked()
	return slices.ContainsFunc(candidates, func(c *coredisruption.Candidate) bool { return marked.Has(c.ProviderID()) })
}

// first returns the only command of a method that gives at most one.
func first(commands []coredisruption.Command, err error) (coredisruption.Command, error) {
	if err != nil || len(commands) == 0 {
		return coredisruption.Command{}, err
	}
	return commands[0], nil
}
