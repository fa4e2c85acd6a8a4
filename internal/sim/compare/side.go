package compare

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/sim/scenario"
	"github.com/karpenter-scaledown/scaledown/internal/sim/usage"
)

// sideName is how a side is called in messages and reports.
type sideName string

const (
	stockName         sideName = "stock"
	extensionName     sideName = "scaledown"
	companionName     sideName = "companion"
	mostAllocatedName sideName = "most-allocated"
)

// ourName names the side that is compared with stock alone.
func ourName(companion bool) sideName { return lo.Ternary(companion, companionName, extensionName) }

func (n sideName) capitalized() string { return lo.Capitalize(string(n)) }

// side is one cluster of a comparison.
type side struct {
	name                        sideName
	options                     cluster.Options
	cluster                     *cluster.Cluster
	recorder                    *recorder
	readings, companionReadings []usage.Usage
	outcome                     Outcome
}

func newSide(name sideName, options cluster.Options) *side {
	return &side{name: name, options: options, recorder: newRecorder(), outcome: Outcome{Flags: options.ControllerArgs}}
}

func (s *side) up(ctx context.Context) (err error) {
	s.cluster, err = cluster.Up(ctx, s.options)
	return s.blame(err)
}

func (s *side) down(ctx context.Context) error {
	if s.cluster == nil {
		return nil
	}
	return s.blame(s.cluster.Down(ctx))
}

// play leaves the recorder running until the context ends, since the other side may take longer.
func (s *side) play(ctx context.Context, played *scenario.Scenario, measure func(context.Context) error) error {
	config, err := s.cluster.RESTConfig()
	if err != nil {
		return s.blame(err)
	}
	if err := s.recorder.watch(ctx, config); err != nil {
		return s.blame(fmt.Errorf("watching the cluster, %w", err))
	}
	return s.blame(played.RunAs(ctx, s.cluster, scenario.Side{
		Stock:   s.name == stockName || s.name == mostAllocatedName,
		Measure: measure,
		Remark:  func(text string) { s.outcome.Remarks = append(s.outcome.Remarks, text) },
		Unmet: func(err error) {
			s.outcome.Unmet = append(s.outcome.Unmet, strings.ReplaceAll(err.Error(), "\n", "; "))
		},
	}))
}

func (s *side) readUsage(ctx context.Context) error {
	reading, err := usage.Read(ctx, s.cluster.MetricsURL())
	if err != nil {
		return s.blame(fmt.Errorf("reading the controller's metrics, %w", err))
	}
	s.readings = append(s.readings, reading)
	if !s.options.Companion {
		return nil
	}
	if reading, err = usage.Read(ctx, s.cluster.CompanionMetricsURL()); err != nil {
		return s.blame(fmt.Errorf("reading the companion's metrics, %w", err))
	}
	s.companionReadings = append(s.companionReadings, reading)
	return nil
}

func (s *side) status() string {
	now := s.recorder.timeline().sample(time.Now())
	return fmt.Sprintf("%s: %3d nodes for %5.1f CPUs", s.name, now.Nodes, now.DemandCPU)
}

func (s *side) finish(window span) Outcome {
	s.outcome.Figures, s.outcome.Controller = s.recorder.timeline().measure(window), usage.Over(s.readings)
	if s.options.Companion {
		s.outcome.Companion = &Companion{Flags: s.options.CompanionArgs, Usage: usage.Over(s.companionReadings)}
	}
	return s.outcome
}

func (s *side) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.name, err)
}
