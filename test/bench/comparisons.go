package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/sim/compare"
	"github.com/karpenter-scaledown/scaledown/internal/sim/scenario"
)

func (b bench) rollout(ctx context.Context) ([]row, error) {
	r, err := b.compare(ctx, "rollout", 0, cluster.Options{})
	if err != nil {
		return nil, err
	}
	return []row{
		newRow("restarts per pod", r.Stock.RestartsPerPod, r.Scaledown.RestartsPerPod, atMost(1)),
		newRow("time to settle (s)", r.Stock.SettleSeconds, r.Scaledown.SettleSeconds, nil),
	}, nil
}

func (b bench) oversized(ctx context.Context) ([]row, error) {
	r, err := b.compare(ctx, "oversized", 0, cluster.Options{})
	if err != nil {
		return nil, err
	}
	minutes := r.Seconds / 60
	return []row{
		newRow("nodes replaced a minute", float64(r.Stock.NodesRemoved)/minutes, float64(r.Scaledown.NodesRemoved)/minutes, ratioAtLeast(3)),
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
		newRow("nodes replaced a minute", perMinute(stock), perMinute(ours), ratioAtLeast(5)),
		newRow("time to settle (s)", stock.SettleSeconds, ours.SettleSeconds, nil),
		newRow("most nodes in flight", float64(stock.MostInFlight), float64(ours.MostInFlight), atMost(driftBudget)),
		newRow("restarts per pod", stock.RestartsPerPod, ours.RestartsPerPod, atMost(1)),
		newRow("nodes at the end", float64(stock.NodesAtEnd), float64(ours.NodesAtEnd), atMostMore(2)),
	}, nil
}

func (b bench) singleReplicas(ctx context.Context) ([]row, error) {
	r, err := b.compare(ctx, "single-replicas", 0, cluster.Options{})
	if err != nil {
		return nil, err
	}
	stock, ours := r.Stock, r.Scaledown
	return []row{
		newRow("seconds without a ready replica", stock.SecondsWithoutReadyReplica, ours.SecondsWithoutReadyReplica, atMost(0)),
		newRow("nodes at the end", float64(stock.NodesAtEnd), float64(ours.NodesAtEnd), sameAsStock()),
		newRow("restarts per pod", stock.RestartsPerPod, ours.RestartsPerPod, nil),
		newRow("time to settle (s)", stock.SettleSeconds, ours.SettleSeconds, nil),
	}, nil
}

// shrink gives stock core's gate too, which is the best that it can do.
func (b bench) shrink(ctx context.Context) ([]row, error) {
	r, err := b.compare(ctx, "shrink", 0, cluster.Options{})
	if err != nil {
		return nil, err
	}
	stock, ours := r.Stock, r.Scaledown
	return []row{
		newRow("evictions", float64(stock.Evictions), float64(ours.Evictions), atMost(3)),
		newRow("nodes at the end", float64(stock.NodesAtEnd), float64(ours.NodesAtEnd), ratioAtMost(1)),
		newRow("time to settle (s)", stock.SettleSeconds, ours.SettleSeconds, ratioAtMost(1)),
	}, nil
}

// compare plays a built-in workload on stock alone and on a cluster with those options at once.
func (b bench) compare(ctx context.Context, name string, seed uint64, options cluster.Options) (compare.Result, error) {
	return b.play(ctx, compare.Run, name, seed, options)
}

type runner func(context.Context, string, *scenario.Scenario, cluster.Options) (compare.Result, error)

// play also takes a scenario's path for its name. It saves the page, its chart and the JSON.
func (b bench) play(ctx context.Context, run runner, name string, seed uint64, options cluster.Options) (compare.Result, error) {
	s, err := scenario.Load(name)
	if err != nil {
		return compare.Result{}, err
	}
	s.Seed = seed
	options.ControllerPath, options.ControllerArgs, options.Progress = b.ours, s.ControllerFlags, os.Stderr
	r, err := run(ctx, name, s, options)
	if err != nil {
		return r, err
	}
	if unmet := slices.Concat(r.Stock.Unmet, r.Scaledown.Unmet, lo.FromPtr(r.MostAllocated).Unmet); len(unmet) > 0 {
		return r, fmt.Errorf("the workload did not go as written: %s", unmet[0])
	}
	file := filepath.Join(b.out, fmt.Sprintf("%s-%d", strings.TrimSuffix(filepath.Base(name), ".yaml"), seed))
	if options.Companion {
		file += "-companion"
	}
	return r, errors.Join(compare.Save(file+".html", r.WriteHTML), compare.Save(file+".svg", r.WriteChart), compare.Save(file+".json", r.WriteJSON))
}
