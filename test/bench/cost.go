package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/sim/usage"
	"github.com/karpenter-scaledown/scaledown/test/fixture"
)

const (
	costPool = 300
	// churnPeriod keeps the cluster from coming to rest, where the flag would cost nothing.
	churnPeriod = 10 * time.Second
)

// costSide is one of the two clusters, and what was measured on it.
type costSide struct {
	*pool
	used usage.Usage
	// estimated counts the NodeClaims that have a figure.
	estimated int
}

// avoidableCost runs the extension on two clusters at once. The one without the flag takes the place of stock in the table.
func (b bench) avoidableCost(ctx context.Context) ([]row, error) {
	var off, on costSide
	err := onSite(ctx, b.ours, func(first *site) error {
		return onSite(ctx, b.ours, func(second *site) error {
			if err := together(func() error { return off.prepare(ctx, first) }, func() error { return on.prepare(ctx, second) }); err != nil {
				return err
			}
			return together(func() error { return off.measure(ctx, false) }, func() error { return on.measure(ctx, true) })
		})
	})
	if err != nil {
		return nil, err
	}
	minutes := idleTime.Minutes()
	return []row{
		newRow("CPU without and with the flag (s a minute)", off.used.CPUSeconds/minutes, on.used.CPUSeconds/minutes, ratioAtMost(1.1)),
		newRow("nodes with a figure", float64(off.estimated), float64(on.estimated), nil),
	}, nil
}

func together(a, b func() error) error {
	first := lo.Async(a)
	return errors.Join(b(), <-first)
}

func (p *costSide) prepare(ctx context.Context, s *site) (err error) {
	// With full nodes, each blocked one takes a simulation of its own.
	if p.pool, err = newPool(ctx, s, fullCPU); err != nil {
		return err
	}
	if err := p.growTo(ctx, costPool); err != nil {
		return err
	}
	// That keeps every node, and core's own simulations, which would dwarf ours, from running.
	return p.makeDynamic(ctx, "24h")
}

func (p *costSide) measure(ctx context.Context, flag bool) (err error) {
	if err := p.StartController(ctx, fmt.Sprint("--avoidable-cost=", flag)); err != nil {
		return err
	}
	churning, stop := context.WithCancel(ctx)
	churned := lo.Async(func() error { return p.churn(churning) })
	// This outlasts the first conditions, and the simulations that the controller may do at once.
	if err = pause(ctx, time.Minute); err == nil {
		p.used, err = scrapeWhileIdle(ctx, p.controllerMeter, idleTime)
	}
	stop()
	claims := &v1.NodeClaimList{}
	err = errors.Join(err, <-churned, p.watched.List(ctx, claims))
	p.estimated = lo.CountBy(claims.Items, func(claim v1.NodeClaim) bool { return lo.HasKey(claim.Annotations, marks.AvoidableCostAnnotationKey) })
	return err
}

// makeDynamic hands the nodes to a dynamic pool of the same name, since replicas cannot be taken off one.
func (p *pool) makeDynamic(ctx context.Context, consolidateAfter string) error {
	static := fixture.Pool(poolName)
	if err := p.kube.Delete(ctx, static, client.PropagationPolicy(metav1.DeletePropagationOrphan)); err != nil {
		return err
	}
	return await(ctx, "the static pool to go", func(ctx context.Context) (bool, error) {
		err := p.kube.Create(ctx, fixture.Pool(poolName, fixture.ConsolidateAfter(consolidateAfter)))
		return err == nil, client.IgnoreAlreadyExists(err)
	})
}

// churn starts a pod now and then, until the context ends.
func (p *pool) churn(ctx context.Context) error {
	for i := 1; pause(ctx, churnPeriod) == nil; i++ {
		pod := fixture.Pod(fixture.Named(fmt.Sprint("churn-", i)), fixture.CPU("1m"))
		pod.Spec.NodeName = fmt.Sprintf("%s-%d", poolName, i)
		if err := p.kube.Create(ctx, pod); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}
