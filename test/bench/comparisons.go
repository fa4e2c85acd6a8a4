package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/sim/compare"
	"github.com/karpenter-scaledown/scaledown/internal/sim/scenario"
)

// trickle is the phase of batch-burst that follows the burst.
const trickle = 2

func batchBurst(seed uint64) func(bench, context.Context) ([]row, error) {
	return func(b bench, ctx context.Context) ([]row, error) {
		r, err := b.compare(ctx, "batch-burst", seed, cluster.Options{})
		if err != nil {
			return nil, err
		}
		stock, ours := r.Stock, r.Scaledown
		return []row{
			{"node-hours", stock.NodeHours, ours.NodeHours, ratioAtMost(0.7)},
			{"jobs lost", float64(stock.JobsLost), float64(ours.JobsLost), atMost(0)},
			{"pod wait p99 after the burst (s)", stock.PodWaitByPhase[trickle].P99Seconds, ours.PodWaitByPhase[trickle].P99Seconds, atMostMore(1)},
			{"controller CPU (s)", stock.Controller.CPUSeconds, ours.Controller.CPUSeconds, nil},
			{"API writes", float64(stock.Controller.APIWrites), float64(ours.Controller.APIWrites), nil},
		}, nil
	}
}

func (b bench) rollout(ctx context.Context) ([]row, error) {
	r, err := b.compare(ctx, "rollout", 0, cluster.Options{})
	if err != nil {
		return nil, err
	}
	return []row{
		{"restarts per pod", r.Stock.RestartsPerPod, r.Scaledown.RestartsPerPod, atMost(1)},
		{"time to settle (s)", r.Stock.SettleSeconds, r.Scaledown.SettleSeconds, nil},
	}, nil
}

func (b bench) oversized(ctx context.Context) ([]row, error) {
	r, err := b.compare(ctx, "oversized", 0, cluster.Options{})
	if err != nil {
		return nil, err
	}
	minutes := r.Seconds / 60
	return []row{
		{"nodes replaced a minute", float64(r.Stock.NodesRemoved) / minutes, float64(r.Scaledown.NodesRemoved) / minutes, ratioAtLeast(3)},
	}, nil
}

// driftBudget is that of the NodePool in full-drift.
const driftBudget = 8

func (b bench) parallelDrift(ctx context.Context) ([]row, error) {
	r, err := b.compare(ctx, "full-drift", 0, cluster.Options{})
	if err != nil {
		return nil, err
	}
	stock, ours := r.Stock, r.Scaledown
	// Each side's own time, since the faster one then waits for the other.
	perMinute := func(o compare.Outcome) float64 { return float64(o.NodesRemoved) / (o.SettleSeconds / 60) }
	return []row{
		{"nodes replaced a minute", perMinute(stock), perMinute(ours), ratioAtLeast(5)},
		{"time to settle (s)", stock.SettleSeconds, ours.SettleSeconds, nil},
		{"most nodes in flight", float64(stock.MostInFlight), float64(ours.MostInFlight), atMost(driftBudget)},
		{"restarts per pod", stock.RestartsPerPod, ours.RestartsPerPod, atMost(1)},
		{"nodes at the end", float64(stock.NodesAtEnd), float64(ours.NodesAtEnd), atMostMore(2)},
	}, nil
}

func (b bench) singleReplicas(ctx context.Context) ([]row, error) {
	r, err := b.compare(ctx, "single-replicas", 0, cluster.Options{})
	if err != nil {
		return nil, err
	}
	stock, ours := r.Stock, r.Scaledown
	return []row{
		{"seconds without a ready replica", stock.SecondsWithoutReadyReplica, ours.SecondsWithoutReadyReplica, atMost(0)},
		{"nodes at the end", float64(stock.NodesAtEnd), float64(ours.NodesAtEnd), sameAsStock()},
		{"restarts per pod", stock.RestartsPerPod, ours.RestartsPerPod, nil},
		{"time to settle (s)", stock.SettleSeconds, ours.SettleSeconds, nil},
	}, nil
}

// compare plays a built-in workload on stock alone and on a cluster with those options at once. It saves the page, its
// chart and the JSON.
func (b bench) compare(ctx context.Context, name string, seed uint64, options cluster.Options) (compare.Result, error) {
	s, err := scenario.Load(name)
	if err != nil {
		return compare.Result{}, err
	}
	s.Seed = seed
	options.ControllerPath, options.ControllerArgs, options.Progress = b.ours, s.ControllerFlags, os.Stderr
	r, err := compare.Run(ctx, name, s, options)
	if err != nil {
		return r, err
	}
	if unmet := slices.Concat(r.Stock.Unmet, r.Scaledown.Unmet); len(unmet) > 0 {
		return r, fmt.Errorf("the workload did not go as written: %s", unmet[0])
	}
	file := filepath.Join(b.out, fmt.Sprintf("%s-%d", name, seed))
	if options.Companion {
		file += "-companion"
	}
	return r, errors.Join(compare.Save(file+".html", r.WriteHTML), compare.Save(file+".svg", r.WriteChart), compare.Save(file+".json", r.WriteJSON))
}
