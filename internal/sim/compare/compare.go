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
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/sim/scenario"
)

// tick is how often progress is shown and the controllers' memory is read.
const tick = 10 * time.Second

// Run compares on two fresh clusters, and stops them. The options are those of the cluster that is compared with
// stock alone, and must have a Progress.
func Run(ctx context.Context, name string, s *scenario.Scenario, options cluster.Options) (_ Result, err error) {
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
	c := comparison{sides: [2]*side{stock, ours}, progress: progress}
	defer func() { err = errors.Join(err, stock.down(ctx), ours.down(ctx)) }()

	starts, startCtx := errgroup.WithContext(ctx)
	starts.Go(func() error { return stock.up(startCtx) })
	starts.Go(func() error { return ours.up(startCtx) })
	if err := starts.Wait(); err != nil {
		return Result{}, err
	}
	window, err := c.play(ctx, s)
	if err != nil {
		return Result{}, err
	}
	return Result{
		Version: resultVersion, Scenario: name, Description: s.Description, Seed: s.Seed, CoreVersion: core.Version,
		Seconds: window.to.Sub(window.from).Seconds(), Stock: stock.finish(window), Scaledown: ours.finish(window),
	}, nil
}

// comparison is two sides in step.
type comparison struct {
	sides    [2]*side
	progress io.Writer
}

// play runs the scenario on both sides, and returns the time from when both were set up until both were done.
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
	return errors.Join(c.sides[0].readUsage(ctx), c.sides[1].readUsage(ctx))
}

func (c comparison) show(when string) {
	_, _ = fmt.Fprintf(c.progress, "%6s  %s   %s\n", when, c.sides[0].status(), c.sides[1].status())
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
