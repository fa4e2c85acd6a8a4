package main

import (
	"context"
	"log"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/sim/compare"
)

// trickle is the phase that follows the burst.
const trickle = 2

// batchTargets are those of one workload of jobs.
type batchTargets struct{ nodeTime, wait, cpu, writes *target }

func batchBurst(seed uint64) func(bench, context.Context) ([]row, error) {
	return func(b bench, ctx context.Context) ([]row, error) {
		return b.batch(ctx, "batch-burst", seed, batchTargets{nodeTime: ratioAtMost(0.7), wait: atMostMore(1)})
	}
}

func batchLogNormal(seed uint64) func(bench, context.Context) ([]row, error) {
	return func(b bench, ctx context.Context) ([]row, error) {
		return b.batch(ctx, "batch-lognormal", seed, batchTargets{nodeTime: ratioAtMost(0.66), cpu: ratioAtMost(1.1), writes: ratioAtMost(1.2)})
	}
}

func (b bench) realTrace(ctx context.Context) ([]row, error) {
	if b.trace == "" {
		log.Println("Skipped: give the scenario that plays a trace as TRACE=path")
		return nil, nil
	}
	return b.batch(ctx, b.trace, 0, batchTargets{nodeTime: ratioAtMost(0.77), wait: ratioAtMost(1.1), cpu: ratioAtMost(1.1), writes: ratioAtMost(1.2)})
}

// batch also plays the jobs on stock with the scheduler's MostAllocated scoring, which is what a user with their own
// control plane would try instead.
func (b bench) batch(ctx context.Context, name string, seed uint64, targets batchTargets) ([]row, error) {
	r, err := b.play(ctx, compare.RunBesideMostAllocated, name, seed, cluster.Options{})
	if err != nil {
		return nil, err
	}
	measured := func(figure string, goal *target, of func(compare.Outcome) float64) row {
		return row{figure: figure, stock: of(r.Stock), ours: of(r.Scaledown), target: goal, mostAllocated: new(of(*r.MostAllocated))}
	}
	wait := measured("pod wait p99 (s)", targets.wait, func(o compare.Outcome) float64 { return o.PodWait.P99Seconds })
	if _, phased := r.Stock.PodWaitByPhase[trickle]; phased {
		wait = measured("pod wait p99 after the burst (s)", targets.wait, func(o compare.Outcome) float64 { return o.PodWaitByPhase[trickle].P99Seconds })
	}
	writes := measured("API writes", targets.writes, func(o compare.Outcome) float64 { return float64(o.Controller.APIWrites) })
	writes.ours -= renewalsIn(r.Seconds)
	return []row{
		measured("node-hours", targets.nodeTime, func(o compare.Outcome) float64 { return o.NodeHours }),
		measured("jobs lost", atMost(0), func(o compare.Outcome) float64 { return float64(o.JobsLost) }),
		wait,
		measured("controller CPU (s)", targets.cpu, func(o compare.Outcome) float64 { return o.Controller.CPUSeconds }),
		writes,
	}, nil
}
