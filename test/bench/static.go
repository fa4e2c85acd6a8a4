package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/karpenter-scaledown/scaledown/internal/sim/usage"
)

const smallPool, largePool = 100, 1000

// staticFigures are one controller's.
type staticFigures struct {
	small, large                usage.Usage
	firstDeletion, afterRestart float64
}

func (b bench) static(ctx context.Context) ([]row, error) {
	var stock, ours staticFigures
	stockProfiles, ourProfiles := filepath.Join(b.out, "stock"), filepath.Join(b.out, "scaledown")
	both, bothCtx := errgroup.WithContext(ctx)
	both.Go(func() error { return onPool(bothCtx, b.stock, stockProfiles, stock.measureSmall) })
	both.Go(func() error { return onPool(bothCtx, b.ours, ourProfiles, ours.measureSmall) })
	if err := both.Wait(); err != nil {
		return nil, err
	}
	// Two large pools would not fit beside each other.
	if err := onPool(ctx, b.stock, stockProfiles, stock.measureLarge); err != nil {
		return nil, err
	}
	if err := onPool(ctx, b.ours, ourProfiles, ours.measureLarge); err != nil {
		return nil, err
	}
	const growth = largePool / smallPool
	level := idleTargets{cpu: ratioAtMost(1), memory: ratioAtMost(1.15), writes: ratioAtMost(1)}
	lower := idleTargets{cpu: ratioAtMost(0.8), memory: ratioAtMost(1), writes: ratioAtMost(1)}
	return append(append(idleRows(smallPool, idleTime, stock.small, ours.small, level), idleRows(largePool, idleTime, stock.large, ours.large, lower)...),
		newRow("idle CPU, 1000 nodes over 100", stock.large.CPUSeconds/stock.small.CPUSeconds, ours.large.CPUSeconds/ours.small.CPUSeconds, atMost(growth)),
		newRow("idle memory, 1000 nodes over 100", mebibytes(stock.large)/mebibytes(stock.small), mebibytes(ours.large)/mebibytes(ours.small), atMost(growth)),
		newRow("first deletion, a tenth off (s)", stock.firstDeletion, ours.firstDeletion, ratioAtMost(1.5)),
		newRow("the same after a restart (s)", stock.afterRestart, ours.afterRestart, ratioAtMost(0.25)),
	), nil
}

type idleTargets struct{ cpu, memory, writes *target }

func idleRows(nodes int, length time.Duration, stock, ours usage.Usage, targets idleTargets) []row {
	idle, minutes := fmt.Sprintf("%d idle nodes, ", nodes), length.Minutes()
	return []row{
		newRow(idle+"CPU (s a minute)", stock.CPUSeconds/minutes, ours.CPUSeconds/minutes, targets.cpu),
		newRow(idle+"memory (MiB)", mebibytes(stock), mebibytes(ours), targets.memory),
		newRow(idle+"writes a minute", float64(stock.APIWrites)/minutes, float64(ours.APIWrites)/minutes, targets.writes),
	}
}

func mebibytes(used usage.Usage) float64 { return float64(used.MemoryBytes) / (1 << 20) }

func onPool(ctx context.Context, controller, profilePrefix string, measure func(context.Context, *pool) error) error {
	return onSite(ctx, controller, func(s *site) error {
		p, err := newPool(ctx, s, lightCPU)
		if err != nil {
			return err
		}
		p.profilePrefix = profilePrefix
		return measure(ctx, p)
	})
}

func (f *staticFigures) measureSmall(ctx context.Context, p *pool) (err error) {
	if err := p.growTo(ctx, smallPool); err != nil {
		return err
	}
	if err := p.start(ctx); err != nil {
		return err
	}
	f.small, err = p.idle(ctx, idleTime)
	return err
}

// measureLarge starts so large that the first scale-down ends at largePool.
func (f *staticFigures) measureLarge(ctx context.Context, p *pool) (err error) {
	if err := p.growTo(ctx, largePool*10/9); err != nil {
		return err
	}
	if f.afterRestart, err = p.timeShrinkAtStart(ctx); err != nil {
		return err
	}
	if f.large, err = p.idle(ctx, idleTime); err != nil {
		return err
	}
	for range trials {
		seconds, err := p.timeShrink(ctx)
		if err != nil {
			return err
		}
		f.firstDeletion += seconds / trials
	}
	return nil
}
