package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/karpenter-scaledown/scaledown/internal/sim/usage"
	"github.com/karpenter-scaledown/scaledown/internal/sim/web"
)

const (
	// idleTime spans the slowest thing that either controller repeats when idle: a round of core's events.
	idleTime = 3 * time.Minute
	// scrapePeriod is as Prometheus would have it. Answering is a fair part of an idle controller's work.
	scrapePeriod = 30 * time.Second
)

// idle returns what the controller uses while nothing changes, and saves a CPU profile of that time.
func (p *pool) idle(ctx context.Context, length time.Duration) (usage.Usage, error) {
	if _, err := p.rest(ctx); err != nil {
		return usage.Usage{}, err
	}
	var used usage.Usage
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return p.profile(ctx, fmt.Sprintf("%s-idle-%d.pprof", p.profilePrefix, p.size), length) })
	group.Go(func() (err error) {
		used, err = scrapeWhileIdle(ctx, p.controllerMeter, length)
		return err
	})
	if err := group.Wait(); err != nil {
		return usage.Usage{}, err
	}
	log.Printf("idle at %d nodes: %+v", p.size, used)
	return used, nil
}

// scrapeWhileIdle returns what a program uses over some time.
func scrapeWhileIdle(ctx context.Context, program *meter, length time.Duration) (usage.Usage, error) {
	var readings []usage.Usage
	start := time.Now()
	for at := time.Duration(0); at <= length; at += scrapePeriod {
		if err := pause(ctx, time.Until(start.Add(at))); err != nil {
			return usage.Usage{}, err
		}
		reading, err := program.read(ctx)
		if err != nil {
			return usage.Usage{}, err
		}
		readings = append(readings, reading)
	}
	return usage.Over(readings), nil
}

func (s *site) profile(ctx context.Context, file string, length time.Duration) error {
	url := fmt.Sprintf("%s/debug/pprof/profile?seconds=%.0f", strings.TrimSuffix(s.MetricsURL(), "/metrics"), length.Seconds())
	var profile bytes.Buffer
	if err := web.Get(ctx, url, nil, &profile); err != nil {
		return err
	}
	return os.WriteFile(file, profile.Bytes(), 0o644)
}
