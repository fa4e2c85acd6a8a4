package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/test/fixture"
)

const scaleUpNodes = 200

// scaleUp lets the controllers take turns, each time on a fresh cluster.
func (b bench) scaleUp(ctx context.Context) ([]row, error) {
	seconds := map[string][]float64{}
	for range trials {
		for _, controller := range []string{b.stock, b.ours} {
			if err := onSite(ctx, controller, func(s *site) error {
				took, err := s.timeScaleUp(ctx)
				seconds[controller] = append(seconds[controller], took.Seconds())
				return err
			}); err != nil {
				return nil, err
			}
		}
		log.Printf("stock %.1f s, scaledown %.1f s", seconds[b.stock], seconds[b.ours])
	}
	return []row{newRow("200 nodes up and their pods running (s)", median(seconds[b.stock]), median(seconds[b.ours]), ratioAtMost(1.1))}, nil
}

// timeScaleUp starts from pods that need a node each. The pool comes last, so that all are provisioned in one batch.
func (s *site) timeScaleUp(ctx context.Context) (time.Duration, error) {
	if err := inParallel(ctx, 0, scaleUpNodes, func(ctx context.Context, i int) error {
		return s.kube.Create(ctx, fixture.Pod(fixture.Named(fmt.Sprint("web-", i)), fixture.CPU("3")))
	}); err != nil {
		return 0, err
	}
	if err := s.kube.Create(ctx, fixture.Pool("web", fixture.ConsolidateAfter("10m"))); err != nil {
		return 0, err
	}
	// Core looks at a waiting pod every ten seconds. Where in that cycle the pool arrives is chance, so leave it out.
	if err := await(ctx, "the first NodeClaim", func(ctx context.Context) (bool, error) {
		claims := &v1.NodeClaimList{}
		err := s.watched.List(ctx, claims, client.Limit(1))
		return len(claims.Items) > 0, err
	}); err != nil {
		return 0, err
	}
	start := time.Now()
	if _, err := s.awaitClaims(ctx, scaleUpNodes); err != nil {
		return 0, err
	}
	err := s.awaitPods(ctx)
	return time.Since(start), err
}
