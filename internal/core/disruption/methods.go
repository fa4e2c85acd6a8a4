// Package disruption turns decisions into the commands of core's disruption methods. At its turn each wrapper takes
// the units that decide.Decide has left free and core offers, lets core work out what to do with them and validate
// that, and then decides once more. Core's loop, simulation and queue stay in charge, and repair decides alone.
package disruption

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// Parts are what the methods work with.
type Parts struct {
	Source        fetch.Source
	Tracker       *removal.Tracker
	Observer      *Observer
	CloudProvider cloudprovider.CloudProvider
	// Writer writes what the extension stores.
	Writer client.Writer
	// View and Recorder are the ones that core was given.
	View     client.Client
	Recorder events.Recorder
	// OwnRecorder takes the extension's events.
	OwnRecorder events.Recorder
	// Woken reports whether something has changed since the last call that core does not notice by itself.
	Woken       func() bool
	Cluster     *state.Cluster
	Provisioner *provisioning.Provisioner
	Queue       *coredisruption.Queue

	BatchReplacements bool
	SteerFromDrifted  bool
	ParallelDrift     bool
}

// executor is what all wrappers share. Core's loop calls one method at a time, so it needs no lock.
type executor struct {
	Parts
	// issued are the commands that core has been given in this pass.
	issued []coredisruption.Command
	// decided are the decisions that the pass began with, until a method has used them.
	decided *decide.Decisions
}

// handOver tells the tracker that core has started the commands of a pass, or has failed to with this error.
func (s *executor) handOver(passErr error) {
	refusal, unmarked := core.CreateError.FindStringSubmatch(fmt.Sprint(passErr)), core.MarkError.FindStringSubmatch(fmt.Sprint(passErr))
	for _, command := range s.issued {
		names := lo.Map(command.Replacements, func(r *coredisruption.Replacement, _ int) string { return r.Name })
		// Core names no replacement unless it has created them all.
		if slices.Contains(names, "") {
			if names = nil; refusal != nil {
				names = []string{"replacement of " + command.Candidates[0].NodeClaim.Name}
				s.Tracker.LaunchFailed(names[0], refusal[1], s.Source.Clock.Now())
			}
		}
		for _, c := range command.Candidates {
			var markErr error
			if unmarked != nil && !s.Queue.HasAny(c.ProviderID()) {
				markErr = errors.New(unmarked[1])
			}
			s.Observer.refusals.note(call{verb: marking, target: string(c.NodeClaim.UID)}, markErr, s.Source.Clock.Now())
		}
		s.Tracker.Prepare(claimsOf(command.Candidates), append(names, bootingHosts(&command)...))
	}
	s.issued, s.decided = nil, nil
}

func claimsOf(candidates []*coredisruption.Candidate) []types.UID {
	return lo.Map(candidates, func(c *coredisruption.Candidate, _ int) types.UID { return c.NodeClaim.UID })
}

// wrap returns what should run in place of core's methods, in the same order.
func (s *executor) wrap(methods []coredisruption.Method) ([]coredisruption.Method, error) {
	consolidator := newConsolidator(s)
	wrapped := make([]coredisruption.Method, len(methods))
	for i, method := range methods {
		switch method.(type) {
		case *coredisruption.Repair:
			wrapped[i] = repair{Method: method, executor: s}
		case *coredisruption.Emptiness:
			wrapped[i] = newEmptiness(s)
		case *coredisruption.StaticDrift:
			wrapped[i] = &staticDrift{Method: method, executor: s}
		case *coredisruption.Drift:
			heard := s.Observer.drift.recorder(s.Recorder)
			wrapped[i] = &drift{Method: coredisruption.NewDrift(s.View, s.Cluster, s.Provisioner, heard, s.Source.Clock), executor: s}
		case *coredisruption.MultiNodeConsolidation:
			wrapped[i] = multiNode{Method: consolidator.multi, consolidator: consolidator}
		case *coredisruption.SingleNodeConsolidation:
			wrapped[i] = singleNode{Method: consolidator.single, consolidator: consolidator}
		default:
			return nil, fmt.Errorf("it has a disruption method of the unknown type %T", method)
		}
	}
	return wrapped, nil
}

// candidates asks core for candidates beyond the ones that it handed to a method. One built by hand would have no pods.
func (s *executor) candidates(ctx context.Context, class string, filter coredisruption.CandidateFilter) ([]*coredisruption.Candidate, error) {
	return coredisruption.GetCandidates(ctx, s.Cluster, s.View, s.Recorder, s.Source.Clock, s.CloudProvider, filter, class, s.Queue)
}

// prepaidNow reads afresh which NodeClaims take nothing more from their budget.
func (s *executor) prepaidNow(ctx context.Context, reason v1.DisruptionReason) (sets.Set[types.UID], error) {
	inv, err := s.Source.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	prepaid := sets.New[types.UID]()
	for _, pool := range inv.Pools {
		for n := range pool.Budget(reason).Prepaid() {
			prepaid.Insert(n.Claim.UID)
		}
	}
	return prepaid, nil
}
