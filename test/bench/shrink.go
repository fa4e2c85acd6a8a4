package main

import (
	"context"
	"log"
	"time"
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
	p.firstDeletion.Store(nil)
	start := time.Now()
	if err := cause(ctx); err != nil {
		return 0, err
	}
	if err := await(ctx, "the first deletion", func(context.Context) (bool, error) { return p.firstDeletion.Load() != nil, nil }); err != nil {
		return 0, err
	}
	seconds := p.firstDeletion.Load().Sub(start).Seconds()
	log.Printf("first deletion on the way to %d nodes after %.2f s", p.size, seconds)
	return seconds, nil
}
