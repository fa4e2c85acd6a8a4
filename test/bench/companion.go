package main

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/sim/usage"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// companionBatch plays a workload of jobs on stock alone, and on stock with the companion.
func companionBatch(name string, nodeTimeRatio float64) func(bench, context.Context) ([]row, error) {
	return func(b bench, ctx context.Context) ([]row, error) {
		r, err := b.compare(ctx, name, 1, cluster.Options{
			StockVersion: cluster.CurrentStock, Companion: true, CompanionPath: b.companion, CompanionArgs: []string{"--on-completion"},
		})
		if err != nil {
			return nil, err
		}
		stock, ours := r.Stock, r.Scaledown
		return []row{
			newRow("node-hours", stock.NodeHours, ours.NodeHours, ratioAtMost(nodeTimeRatio)),
			newRow("jobs lost", float64(stock.JobsLost), float64(ours.JobsLost), atMost(0)),
			newRow("pod wait p99 after the burst (s)", stock.PodWaitByPhase[trickle].P99Seconds, ours.PodWaitByPhase[trickle].P99Seconds, nil),
			newRow("CPU, with the companion's (s)", stock.Controller.CPUSeconds, ours.Controller.CPUSeconds+ours.Companion.CPUSeconds, nil),
			newRow("API writes, with the companion's", float64(stock.Controller.APIWrites),
				float64(ours.Controller.APIWrites+ours.Companion.APIWrites)-renewalsIn(r.Seconds), nil),
		}, nil
	}
}

// companionIdle measures stock and the companion beside it, on one cluster and over the same minutes.
func (b bench) companionIdle(ctx context.Context) ([]row, error) {
	var stock, companion usage.Usage
	if err := onPool(ctx, b.stock, "", func(ctx context.Context, p *pool) error {
		p.CompanionPath = b.companion
		if err := p.restWithCompanion(ctx, b.companionNodes); err != nil {
			return err
		}
		both, ctx := errgroup.WithContext(ctx)
		both.Go(func() (err error) { stock, err = scrapeWhileIdle(ctx, p.controllerMeter, idleTime); return err })
		both.Go(func() (err error) {
			companion, err = scrapeWhileIdle(ctx, p.companionMeter, idleTime)
			return err
		})
		return both.Wait()
	}); err != nil {
		return nil, err
	}
	return idleRows(b.companionNodes, idleTime, stock, companion, idleTargets{cpu: ratioAtMost(0.2), memory: ratioAtMost(0.5), writes: atMost(0)}), nil
}

// restWithCompanion grows the pool, and waits until neither stock nor the companion, with every power, has work left.
func (p *pool) restWithCompanion(ctx context.Context, size int) error {
	if err := p.growTo(ctx, size); err != nil {
		return err
	}
	if err := p.StartController(ctx); err != nil {
		return err
	}
	// Without --leader-elect, since renewing the leader's Lease would count as writes.
	if err := p.StartCompanion(ctx, "--on-completion", "--floors"); err != nil {
		return err
	}
	// A companion that has not begun its work, or has stood down, would be cheap too.
	if err := p.awaitConditions(ctx); err != nil {
		return err
	}
	if _, err := p.rest(ctx); err != nil {
		return err
	}
	writes, err := awaitQuiet(ctx, "the companion", p.companionMeter)
	if err == nil && writes <= 0 {
		return errors.New("the companion's metrics show none of the writes that it has made, so they cannot show that it makes none")
	}
	return err
}

// awaitConditions waits until every node with a protected pod says that it is blocked.
func (p *pool) awaitConditions(ctx context.Context) error {
	protected := (p.size + protectedEvery - 1) / protectedEvery
	return await(ctx, fmt.Sprintf("%d NodeClaims to have the condition %s", protected, apis.ConditionTypeDisruptionBlocked), func(ctx context.Context) (bool, error) {
		claims, blocked := &v1.NodeClaimList{}, 0
		err := p.watched.List(ctx, claims, client.UnsafeDisableDeepCopy)
		for i := range claims.Items {
			if inventory.IsTrue(&claims.Items[i], apis.ConditionTypeDisruptionBlocked) {
				blocked++
			}
		}
		return blocked >= protected, err
	})
}
