package main

import (
	"context"
	"log"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

func (p *pool) shrinkByATenth(ctx context.Context) error { return p.scale(ctx, p.size-p.size/10) }

// timeShrink returns the seconds from the scale until the first NodeClaim is deleted.
func (p *pool) timeShrink(ctx context.Context) (float64, error) {
	if _, err := p.rest(ctx); err != nil {
		return 0, err
	}
	return p.timeFirstDeletion(ctx, p.shrinkByATenth)
}

// timeShrinkAtStart scales while the controller is stopped, and counts from the start of its process.
func (p *pool) timeShrinkAtStart(ctx context.Context) (float64, error) {
	if err := p.shrinkByATenth(ctx); err != nil {
		return 0, err
	}
	return p.timeFirstDeletion(ctx, p.start)
}

func (p *pool) timeFirstDeletion(ctx context.Context, cause func(context.Context) error) (float64, error) {
	informer, err := p.watched.GetInformer(ctx, &v1.NodeClaim{})
	if err != nil {
		return 0, err
	}
	first := make(chan time.Time, 1)
	handler, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(_, object any) {
		if claim, ok := object.(*v1.NodeClaim); ok && !claim.DeletionTimestamp.IsZero() && len(first) == 0 {
			first <- time.Now()
		}
	}})
	if err != nil {
		return 0, err
	}
	defer func() { _ = informer.RemoveEventHandler(handler) }()
	start := time.Now()
	if err := cause(ctx); err != nil {
		return 0, err
	}
	if err := await(ctx, "the first deletion", func(context.Context) (bool, error) { return len(first) > 0, nil }); err != nil {
		return 0, err
	}
	seconds := (<-first).Sub(start).Seconds()
	log.Printf("first deletion on the way to %d nodes after %.2f s", p.size, seconds)
	return seconds, nil
}
