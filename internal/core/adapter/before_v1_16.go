//go:build !core_v1_16

package adapter

import (
	"context"
	"time"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
)

const newer = ""

// BudgetsAwaitReboots says whether a rebooted node uses its budget until it is initialized again.
const BudgetsAwaitReboots = false

// BackoffOf returns one that never holds a pool.
func BackoffOf(*coredisruption.Queue, events.Recorder) (Backoff, error) {
	return func(*v1.NodePool) (time.Time, bool) { return time.Time{}, false }, nil
}

func driftsInPlace(context.Context) bool { return false }

// OnlyAsking returns a context in which the drift methods change nothing, as in any.
func OnlyAsking(ctx context.Context) context.Context { return ctx }

// TimeoutLabels are those of core's count of timeouts.
func TimeoutLabels(consolidationType string) map[string]string {
	return map[string]string{coredisruption.ConsolidationTypeLabel: consolidationType}
}

// SchedulerOn makes a scheduler that has no pools, and ignores preferences. It publishes no event.
func (p Parts) SchedulerOn(ctx context.Context, nodes state.StateNodes, topology *scheduling.Topology, volumes Volumes) *scheduling.Scheduler {
	return scheduling.NewScheduler(ctx, p.View, nil, p.Cluster, nodes, topology, nil, nil, nil, p.Clock, volumes, nil, scheduling.IgnorePreferences)
}
