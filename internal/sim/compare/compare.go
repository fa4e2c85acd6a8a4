// Package compare plays one scenario on stock Karpenter and, side by side, on the extension or on stock with the
// companion. It reports the difference.
//
// Watches record a timeline of each cluster, and every figure is a pure function of it. Both sides are measured over
// the same stretch of time, so they share whatever else loads the machine.
package compare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/sim/scenario"
)

// tick is how often progress is shown and the controllers' memory is read.
const tick = 10 * time.Second

// Run compares on two fresh clusters, and stops them. The options are those of the cluster that is compared with
// stock alone, and must have a Progress.
func Run(ctx context.Context, name string, s *scenario.Scenario, options cluster.Options) (Result, error) {
	return run(ctx, name, s, options, false)
}

// RunBesideMostAllocated is Run with a third cluster: stock under a scheduler that prefers the fullest node.
func RunBesideMostAllocated(ctx context.Context, name string, s *scenario.Scenario, options cluster.Options) (Result, error) {
	return run(ctx, name, s, options, true)
}

func run(ctx context.Context, name string, s *scenario.Scenario, options cluster.Options, mostAllocated bool) (_ Result, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	coreVersion := cmp.Or(options.StockVersion, cluster.CurrentStock)
	core, err := cluster.FindStock(ctx, coreVersion, options.ControllerPath, options.Progress)
	if err != nil {
		return Result{}, err
	}
	progress := &lockedWriter{out: options.Progress}
	options.Progress = progress
	coreFlags, _ := SplitFlags(options.ControllerArgs)
	stock := newSide(stockName, cluster.Options{ControllerPath: options.ControllerPath, StockVersion: coreVersion, ControllerArgs: coreFlags, Progress: progress})
	ours := newSide(ourName(options.Companion), options)
	c := comparison{sides: []*side{stock, ours}, progress: progress}
	if mostAllocated {
		packing := stock.options
		packing.MostAllocated = true
		c.sides = append(c.sides, newSide(mostAllocatedName, packing))
	}
	defer func() { err = errors.Join(err, c.each(func(s *side) error { return s.down(ctx) })) }()

	starts, startCtx := errgroup.WithContext(ctx)
	for _, s := range c.sides {
		starts.Go(func() error { return s.up(startCtx) })
	}
	if err := starts.Wait(); err != nil {
		return Result{}, err
	}
	window, err := c.play(ctx, s)
	if err != nil {
		return Result{}, err
	}
	result := Result{
		Version: resultVersion, Scenario: name, Description: s.Description, Seed: s.Seed, CoreVersion: core.Version,
		Seconds: window.to.Sub(window.from).Seconds(), Stock: stock.finish(window), Scaledown: ours.finish(window),
	}
	if mostAllocated {
		result.MostAllocated = new(c.sides[2].finish(window))
	}
	return result, nil
}

// comparison is some sides in step.
type comparison struct {
	sides    []*side
	progress io.Writer
}

func (c comparison) each(do func(*side) error) error {
	return errors.Join(lo.Map(c.sides, func(s *side, _ int) error { return do(s) })...)
}

// play runs the scenario on each side, and returns the time from when all were set up until all were done.
func (c comparison) play(ctx context.Context, s *scenario.Scenario) (span, error) {
	group, ctx := errgroup.WithContext(ctx)
	ready, done, started := make(chan struct{}, len(c.sides)), make(chan struct{}, len(c.sides)), make(chan struct{})
	for _, side := range c.sides {
		group.Go(func() error {
			err := side.play(ctx, s, func(ctx context.Context) error {
				ready <- struct{}{}
				select {
				case <-started:
					return nil
				case <-ctx.Done():
					return context.Cause(ctx)
				}
			})
			if err == nil {
				done <- struct{}{}
			}
			return err
		})
	}
	var window span
	group.Go(func() error {
		if err := c.await(ctx, ready, func() error { c.show("setup"); return nil }); err != nil {
			return err
		}
		if err := c.readUsage(ctx); err != nil {
			return err
		}
		window.from = time.Now()
		close(started)
		if err := c.await(ctx, done, func() error {
			c.show(time.Since(window.from).Round(time.Second).String())
			return c.readUsage(ctx)
		}); err != nil {
			return err
		}
		err := c.readUsage(ctx)
		// Last, so that the recorders have heard of whatever ended the final step.
		window.to = time.Now()
		return err
	})
	err := group.Wait()
	return window, err
}

// await calls meanwhile at every tick until each side has signalled.
func (c comparison) await(ctx context.Context, signals <-chan struct{}, meanwhile func() error) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for waiting := len(c.sides); waiting > 0; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-signals:
			waiting--
		case <-ticker.C:
			if err := meanwhile(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c comparison) readUsage(ctx context.Context) error {
	return c.each(func(s *side) error { return s.readUsage(ctx) })
}

func (c comparison) show(when string) {
	_, _ = fmt.Fprintf(c.progress, "%6s  %s\n", when, strings.Join(lo.Map(c.sides, func(s *side, _ int) string { return s.status() }), "   "))
}

// lockedWriter lets two clusters report to one writer.
type lockedWriter struct {
	mu  sync.Mutex
	out io.Writer
}

func (w *lockedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.out.Write(p)
}
