package disruption

import (
	"context"
	"errors"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"
	core "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
)

// validationDelay is core's wait between computing a command and checking it.
const validationDelay = 15 * time.Second

// toolkit holds core's consolidation methods with their validation taken out, and the validators by themselves. That
// lets a wrapper ask many questions and wait only once.
type toolkit struct {
	emptiness *core.Emptiness
	multi     *core.MultiNodeConsolidation
	single    *core.SingleNodeConsolidation

	emptinessValidator, multiValidator, singleValidator core.Validator
}

func (s *shared) newToolkit() toolkit {
	recorder := listener{Recorder: s.Recorder, book: &s.Verdicts.consolidation}
	base := core.MakeConsolidation(s.Source.Clock, s.Cluster, s.View, s.Provisioner, s.Source.CloudProvider, recorder, s.Queue)
	later := core.WithValidator(unvalidated{})
	return toolkit{
		emptiness:          core.NewEmptiness(base, later),
		multi:              core.NewMultiNodeConsolidation(base, later),
		single:             core.NewSingleNodeConsolidation(base, later),
		emptinessValidator: core.NewEmptinessValidator(base),
		multiValidator:     core.NewMultiConsolidationValidator(base),
		singleValidator:    core.NewSingleConsolidationValidator(base),
	}
}

type unvalidated struct{}

func (unvalidated) Validate(_ context.Context, command core.Command, _ time.Duration) (core.Command, error) {
	return command, nil
}

// validate waits, and returns what is left of the command.
func (s *shared) validate(ctx context.Context, validator core.Validator, command core.Command, delay time.Duration) (core.Command, error) {
	valid, err := validator.Validate(ctx, command, delay)
	if err == nil || !core.IsValidationError(err) && !s.anyLeaving(command.Candidates) {
		return valid, err
	}
	log.FromContext(ctx).V(1).Info("dropped command that is no longer valid", "command", command.String(), "why", err.Error())
	if _, emptiness := validator.(*core.EmptinessValidator); !emptiness {
		command.EmitRejectedEvents(s.Recorder, rejection(err))
	}
	return core.Command{}, nil
}

// rejection gives the words that stock's ConsolidationRejected events have.
func rejection(err error) string {
	switch {
	case errors.As(err, new(*core.BudgetValidationError)):
		return "budget"
	case errors.As(err, new(*core.SchedulingValidationError)):
		return "scheduling"
	case errors.As(err, new(*core.ChurnValidationError)):
		return "churn"
	default:
		return "unknown"
	}
}

// errCandidateLeaving means that something else began to remove a candidate during the pass. That is no failure.
var errCandidateLeaving = errors.New("a candidate is already being removed")

// simulate asks core where the candidates' pods would go.
func (s *shared) simulate(ctx context.Context, candidates []*core.Candidate, opts ...scheduling.Options) (scheduling.Results, error) {
	results, err := core.SimulateScheduling(ctx, s.View, s.Cluster, s.Provisioner, s.Source.Clock, s.Recorder, opts, core.SimulationOptions{}, candidates...)
	if err != nil && s.anyLeaving(candidates) {
		return results, errCandidateLeaving
	}
	return results, err
}

// anyLeaving stands in for core's errCandidateDeleting, which is not exported.
func (s *shared) anyLeaving(candidates []*core.Candidate) bool {
	marked := s.Source.Marked()
	return slices.ContainsFunc(candidates, func(c *core.Candidate) bool { return marked.Has(c.ProviderID()) })
}

// first returns the only command of a method that gives at most one.
func first(commands []core.Command, err error) (core.Command, error) {
	if err != nil || len(commands) == 0 {
		return core.Command{}, err
	}
	return commands[0], nil
}
