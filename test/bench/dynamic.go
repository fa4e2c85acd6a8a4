package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/sim/usage"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/test/fixture"
)

const (
	dynamicPool = 150
	// jobEvery is the share of nodes that run a job.
	jobEvery = 10
	// dynamicIdleTime spans core's simulation of every node, which it repeats after five minutes.
	dynamicIdleTime = 6 * time.Minute
)

// dynamicIdle measures both controllers at once, each on a full dynamic pool.
func (b bench) dynamicIdle(ctx context.Context) ([]row, error) {
	var stock, ours usage.Usage
	measure := func(p *pool, into *usage.Usage) func() error {
		return func() (err error) {
			if err := p.start(ctx); err != nil {
				return err
			}
			// This outlasts the first simulations, in which nothing may be written.
			if err := pause(ctx, time.Minute); err != nil {
				return err
			}
			*into, err = p.idle(ctx, dynamicIdleTime)
			return err
		}
	}
	if err := onSite(ctx, b.stock, func(first *site) error {
		return onSite(ctx, b.ours, func(second *site) error {
			var theirs, own *pool
			if err := together(
				func() (err error) {
					theirs, err = fullPool(ctx, first, v1.DoNotDisruptAnnotationKey, "true")
					return err
				},
				func() (err error) {
					own, err = fullPool(ctx, second, apis.SafeToEvictAnnotationKey, apis.OnCompletion)
					return err
				},
			); err != nil {
				return err
			}
			theirs.profilePrefix, own.profilePrefix = filepath.Join(b.out, "stock-dynamic"), filepath.Join(b.out, "scaledown-dynamic")
			return together(measure(theirs, &stock), measure(own, &ours))
		})
	}); err != nil {
		return nil, err
	}
	return idleRows(dynamicPool, dynamicIdleTime, stock, ours, idleTargets{cpu: ratioAtMost(0.85), memory: ratioAtMost(1.05)}), nil
}

// fullPool leaves the controller stopped. Some pods become jobs by that annotation, and one node has a priority.
func fullPool(ctx context.Context, s *site, jobKey, jobValue string) (*pool, error) {
	p, err := newPool(ctx, s, fullCPU)
	if err != nil {
		return nil, err
	}
	if err := p.growTo(ctx, dynamicPool); err != nil {
		return nil, err
	}
	annotate := func(object client.Object, key, value string) error {
		return p.kube.Patch(ctx, object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, key, value)))
	}
	for node := 1; node < dynamicPool; node += jobEvery {
		if err := annotate(fixture.Pod(fixture.Named(fmt.Sprintf("%s-%d-0", poolName, node))), jobKey, jobValue); err != nil {
			return nil, err
		}
	}
	preferred := &corev1.Node{}
	preferred.Name = poolName + "-2"
	if err := annotate(preferred, apis.DeprovisioningPriorityAnnotationKey, "10"); err != nil {
		return nil, err
	}
	return p, p.makeDynamic(ctx, "0s")
}
