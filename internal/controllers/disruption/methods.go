// Package disruption brings the order, groups, the cap and floors to core's disruption methods. Each wrapper selects
// nodes, lets core work out what to do with them, has core validate that once, and then checks its own rules again.
// Core's loop, simulation and queue stay in charge, and repair decides alone.
package disruption

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	core "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/ledger"
	"github.com/karpenter-scaledown/scaledown/internal/fetch"
)

// Parts are what the methods work with.
type Parts struct {
	Source   fetch.Source
	Ledger   *ledger.Ledger
	Gate     *Gate
	Verdicts *Verdicts
	// View and Recorder are the ones that core was given.
	View     client.Client
	Recorder events.Recorder
	// OwnRecorder takes the extension's events.
	OwnRecorder events.Recorder
	// Woken reports whether something has changed since the last call that core does not notice by itself.
	Woken       func() bool
	Cluster     *state.Cluster
	Provisioner *provisioning.Provisioner
	Queue       *core.Queue

	BatchReplacements bool
	SteerFromDrifted  bool
}

// shared is the state of all wrappers. Core's loop calls one method at a time, so it needs no lock.
type shared struct {
	Parts
	// started are the NodeClaims of the last commands.
	started  []types.UID
	failures failures
}

// Wrap returns what should run in place of core's methods, in the same order.
func Wrap(parts Parts, methods []core.Method) ([]core.Method, error) {
	s := &shared{Parts: parts}
	consolidator := newConsolidator(s)
	wrapped := make([]core.Method, len(methods))
	for i, method := range methods {
		switch method.(type) {
		case *core.Repair:
			wrapped[i] = repair{Method: method, shared: s}
		case *core.Emptiness:
			wrapped[i] = newEmptiness(s)
		case *core.StaticDrift:
			wrapped[i] = &staticDrift{Method: method, shared: s}
		case *core.Drift:
			heard := listener{Recorder: s.Recorder, book: &s.Verdicts.drift}
			wrapped[i] = &drift{Method: core.NewDrift(s.View, s.Cluster, s.Provisioner, heard, s.Source.Clock), shared: s}
		case *core.MultiNodeConsolidation:
			wrapped[i] = multiNode{Method: consolidator.multi, consolidator: consolidator}
		case *core.SingleNodeConsolidation:
			wrapped[i] = singleNode{Method: consolidator.single, consolidator: consolidator}
		default:
			return nil, fmt.Errorf("it has a disruption method of the unknown type %T", method)
		}
	}
	return wrapped, nil
}

// candidates asks core for candidates beyond the ones that it handed to a method. One built by hand would have no pods.
func (s *shared) candidates(ctx context.Context, class string, filter core.CandidateFilter) ([]*core.Candidate, error) {
	return core.GetCandidates(ctx, s.Cluster, s.View, s.Recorder, s.Source.Clock, s.Source.CloudProvider, filter, class, s.Queue)
}

// prepaidNow reads afresh which NodeClaims take nothing more from their budget.
func (s *shared) prepaidNow(ctx context.Context, reason v1.DisruptionReason) (sets.Set[types.UID], error) {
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
