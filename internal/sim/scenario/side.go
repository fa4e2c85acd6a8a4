package scenario

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Side is one of the two runs of a comparison.
type Side struct {
	// Stock says that the cluster runs Karpenter with neither the extension nor the companion.
	Stock bool
	// Measure is called once: at the measure step, or else before the first step.
	Measure func(context.Context) error
	// Remark is told of what bears on the figures, such as a step that was left out.
	Remark func(string)
	// Unmet is told of each expectation that failed. The run goes on, so that both sides get the whole workload.
	Unmet func(error)
}

// RunAs plays the scenario as one side of a comparison.
func (s *Scenario) RunAs(ctx context.Context, cluster Cluster, side Side) error {
	steps := s.steps
	if side.Stock {
		steps = forStock(steps, side.Remark)
	}
	if !slices.ContainsFunc(steps, func(s step) bool { _, ok := s.action.(measureAction); return ok }) {
		steps = append([]step{{action: measureAction{}}}, steps...)
	}
	return s.run(ctx, cluster, steps, side, io.Discard)
}

// measureAction ends the setup that a comparison leaves out of its figures.
type measureAction struct{}

func (measureAction) describe(picks) string { return "start measuring" }

func (measureAction) play(ctx context.Context, r *runner) error {
	if r.side.Measure == nil {
		return nil
	}
	return r.side.Measure(ctx)
}

// isExpectation reports whether the action only waits for an outcome.
func isExpectation(a action) bool {
	if a, ok := a.(kubectlAction); ok {
		return a.command.verb() == "wait"
	}
	_, ok := a.(expectAction)
	return ok
}

// stockProtection rewrites the extension's ways to protect a pod as core's, in JSON and in kubectl's arguments.
var stockProtection = func() *strings.Replacer {
	var pairs []string
	for _, form := range []string{"%q:%q", "%s=%s"} {
		for _, value := range []string{apis.OnCompletion, "false"} {
			pairs = append(pairs, fmt.Sprintf(form, apis.SafeToEvictAnnotationKey, value), fmt.Sprintf(form, v1.DoNotDisruptAnnotationKey, "true"))
		}
	}
	return strings.NewReplacer(pairs...)
}()

// forStock returns the steps as someone without the extension would write them.
func forStock(steps []step, remark func(string)) []step {
	var stock []step
	for _, s := range steps {
		switch a := s.action.(type) {
		case applyAction:
			a.manifests = lo.Map(a.manifests, func(m manifest, _ int) manifest {
				if strings.Contains(m.json, apis.JobsRunToCompletionAnnotationKey) {
					remark(fmt.Sprintf("ignores %s on %s %s; annotate the pods to protect them on both sides", apis.JobsRunToCompletionAnnotationKey, m.kind, m.name))
				}
				m.json = stockProtection.Replace(m.json)
				return m
			})
			s.action = a
		case kubectlAction:
			if a.command.usesPlugin() {
				remark(fmt.Sprintf("left out the step at line %d, which stock alone cannot follow", s.line))
				continue
			}
			s.action = kubectlAction{command: lo.Map(a.command, func(word string, _ int) string { return stockProtection.Replace(word) })}
		case expectAction:
			// Waiting for what cannot happen would delay stock's later steps, and so count against it.
			if checks := lo.Reject(a.checks, func(c check, _ int) bool { return beyondStock(c) }); len(checks) < len(a.checks) {
				remark(fmt.Sprintf("left out the checks at line %d that stock alone cannot meet", s.line))
				a.checks = checks
			}
			s.action = a
		}
		stock = append(stock, s)
	}
	return stock
}

func (c command) usesPlugin() bool { return c.verb() == "scaledown" }

func beyondStock(c check) bool {
	switch c := c.(type) {
	case taintCheck:
		return c.key == apis.AwaitingCompletionTaintKey
	case outputCheck:
		return c.command.usesPlugin() || strings.Contains(c.text, marks.CompanionHoldAnnotationKey)
	}
	return false
}
