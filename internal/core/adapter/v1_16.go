//go:build core_v1_16

package adapter

import (
	"context"
	"time"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	disruptionevents "sigs.k8s.io/karpenter/pkg/controllers/disruption/events"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"
)

const newer = "v1.16"

// BudgetsAwaitReboots says whether a rebooted node uses its budget until it is initialized again.
const BudgetsAwaitReboots = true

// backoffs stands for a type whose package no file may import: go mod tidy reads the files of every tag, and would
// raise core in each module that requires ours.
type backoffs interface {
	GetBackoff(*v1.NodePool) (level int, until time.Time, backedOff bool)
}

// BackoffOf returns the back-off of the gate NodePoolDriftBackoff, which the queue keeps. It publishes core's event, since core is
// not asked about a pool that it holds.
func BackoffOf(queue *coredisruption.Queue, recorder events.Recorder) (Backoff, error) {
	kept, err := Held[backoffs](queue)
	return func(pool *v1.NodePool) (time.Time, bool) {
		level, until, backedOff := kept.GetBackoff(pool)
		if backedOff {
			recorder.Publish(disruptionevents.NodePoolDriftBackoff(pool, until, level))
		}
		return until, backedOff
	}, err
}

func driftsInPlace(ctx context.Context) bool {
	return coreoptions.FromContext(ctx).FeatureGates.InPlaceDrift
}

// OnlyAsking returns a context in which the drift methods change nothing. Under InPlaceDrift they would commit a reboot
// as they are asked: before the engine has admitted it, and past the gate that checks once more for jobs.
func OnlyAsking(ctx context.Context) context.Context {
	options := *coreoptions.FromContext(ctx)
	options.FeatureGates.InPlaceDrift = false
	return coreoptions.ToContext(ctx, &options)
}

// TimeoutLabels are those of core's count of timeouts, for a search that ran out of time between two candidates.
func TimeoutLabels(consolidationType string) map[string]string {
	return map[string]string{
		coredisruption.ConsolidationTypeLabel: consolidationType, coredisruption.TimeoutScopeLabel: coredisruption.CandidateLoopTimeoutScope.Name,
	}
}

// SchedulerOn makes a scheduler that has no pools, and ignores preferences. It publishes no event.
func (p Parts) SchedulerOn(ctx context.Context, nodes state.StateNodes, topology *scheduling.Topology, volumes Volumes) *scheduling.Scheduler {
	return scheduling.NewScheduler(ctx, p.View, nil, p.Cluster, nodes, topology, nil, nil, nil, p.Clock, volumes, nil, nil, nil, scheduling.IgnorePreferences)
}
