// Package methods turns decisions into the commands of core's disruption methods. At its chance each wrapper takes the
// units that decide.Decide has left free and core offers, lets core work out what to do with them and validate that, and
// then has the engine admit them. Core's loop, simulation and queue stay in charge, and repair decides alone.
package methods

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/apply/records"
	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/core/adapter"
	"github.com/karpenter-scaledown/scaledown/internal/core/commands"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/engine"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// Parts are what the methods work with.
type Parts struct {
	adapter.Parts
	Engine  *engine.Engine
	Records *records.Writer
	// Marked returns the provider IDs that core has decided to remove.
	Marked  func() sets.Set[string]
	Backoff adapter.Backoff
	// OwnRecorder takes the extension's events.
	OwnRecorder events.Recorder

	BatchReplacements bool
	SteerFromDrifted  bool
	ParallelDrift     bool
}

// Set is what all the wrappers share. Core's loop calls one method at a time, so it needs no lock.
type Set struct {
	Parts
	consolidationVerdicts, driftVerdicts *verdicts
	// issued are the commands that core has been given in this pass.
	issued []coredisruption.Command
	// decided are the decisions that the pass began with, until a method has used them.
	decided *decide.Decisions
	// untaintedSince is when drift first found a node that should be steered and is not.
	untaintedSince time.Time
}

// NewSet returns a Set.
func NewSet(parts Parts) *Set {
	return &Set{
		Parts: parts, consolidationVerdicts: newVerdicts(decide.ByConsolidation, parts.Engine), driftVerdicts: newVerdicts(decide.ByDrift, parts.Engine),
	}
}

// BeginWith spares the first method of a pass a cycle, by giving it decisions that have just been made.
func (s *Set) BeginWith(decisions *decide.Decisions) { s.decided = decisions }

// EndPass tells the engine that core has started the commands of a pass, or has failed to with this error.
func (s *Set) EndPass(passErr error) {
	refusal, unmarked := core.CreateError.FindStringSubmatch(fmt.Sprint(passErr)), core.MarkError.FindStringSubmatch(fmt.Sprint(passErr))
	for _, command := range s.issued {
		started := commands.Started(&command)
		// Core names no replacement unless it has created them all.
		if slices.Contains(started.Replacements, "") {
			started.Replacements, started.Refusal = nil, lo.NthOrEmpty(refusal, 1)
		}
		for _, c := range command.Candidates {
			marking := removal.Called{Call: removal.Call{Verb: removal.Marking, Target: string(c.NodeClaim.UID)}}
			if unmarked != nil && !s.Queue.HasAny(c.ProviderID()) {
				marking.Err = errors.New(unmarked[1])
			}
			s.Engine.Report(marking)
		}
		s.Engine.Report(started)
	}
	s.issued, s.decided = nil, nil
}

// Wrap returns what should run in place of core's methods, in the same order. It fails if one is unknown.
func (s *Set) Wrap(ctx context.Context, methods []coredisruption.Method) ([]coredisruption.Method, error) {
	consolidator := newConsolidator(s)
	wrapped := make([]coredisruption.Method, len(methods))
	for i, method := range methods {
		switch method.(type) {
		case *coredisruption.Emptiness:
			wrapped[i] = newEmptiness(s)
		case *coredisruption.StaticDrift:
			wrapped[i] = &staticDrift{Method: method, Set: s}
		case *coredisruption.Drift:
			heard := s.Parts.Parts
			heard.Recorder = s.driftVerdicts.recorder(s.Recorder)
			wrapped[i] = &drift{Method: heard.Methods(ctx)[i], Set: s}
		case *coredisruption.MultiNodeConsolidation:
			wrapped[i] = multiNode{Method: consolidator.multi, consolidator: consolidator}
		case *coredisruption.SingleNodeConsolidation:
			wrapped[i] = singleNode{Method: consolidator.single, consolidator: consolidator}
		default:
			if wrapped[i] = adapter.AroundRepair(method, repair{Method: method, Set: s}.ComputeCommands); wrapped[i] == nil {
				return nil, fmt.Errorf("it has a disruption method of the unknown type %T", method)
			}
		}
	}
	return wrapped, nil
}

// candidates asks core for candidates beyond the ones that it handed to a method. One built by hand would have no pods.
func (s *Set) candidates(ctx context.Context, class string, filter coredisruption.CandidateFilter) ([]*coredisruption.Candidate, error) {
	return coredisruption.GetCandidates(ctx, s.Cluster, s.View, s.Recorder, s.Clock, s.CloudProvider, filter, class, s.Queue)
}

// prepaidNow reads afresh which NodeClaims take nothing more from their budget.
func (s *Set) prepaidNow(ctx context.Context, reason v1.DisruptionReason) (sets.Set[types.UID], error) {
	decisions, err := s.Engine.Decide(ctx)
	if err != nil {
		return nil, err
	}
	prepaid := sets.New[types.UID]()
	for _, pool := range decisions.Inventory.Pools {
		for n := range pool.Budget(reason).Prepaid() {
			prepaid.Insert(n.Claim.UID)
		}
	}
	return prepaid, nil
}
