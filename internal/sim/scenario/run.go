package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
)

const (
	pollInterval = 250 * time.Millisecond
	// callTimeout ends a call that would never return, such as kubectl get --watch.
	callTimeout = 5 * time.Minute
)

// Cluster is what a scenario needs of the cluster that it is played on.
type Cluster interface {
	RESTConfig() (*rest.Config, error)
	Kubectl(ctx context.Context, stdin io.Reader, args ...string) (string, error)
}

// Run plays the scenario on a fresh cluster, and writes each step and what became of the nodes to out. It stops at the
// first step that fails.
func (s *Scenario) Run(ctx context.Context, cluster Cluster, out io.Writer) error {
	return s.run(ctx, cluster, s.steps, Side{}, out)
}

func (s *Scenario) run(ctx context.Context, cluster Cluster, steps []step, side Side, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	config, err := cluster.RESTConfig()
	if err != nil {
		return fmt.Errorf("connecting to the cluster, %w", err)
	}
	kube, err := client.New(config, client.Options{})
	if err != nil {
		return fmt.Errorf("connecting to the cluster, %w", err)
	}
	r := &runner{cluster: cluster, client: kube, seed: s.Seed, side: side, history: &history{}, picks: picks{}, report: newReport(out)}
	if err := r.history.watch(ctx, config); err != nil {
		return fmt.Errorf("watching NodeClaims, %w", err)
	}
	failure := r.play(ctx, steps)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var events corev1.EventList
	if err := fetch.Paged(kube).List(ctx, &events, client.MatchingFields{"involvedObject.kind": "NodeClaim"}); err != nil {
		failure = errors.Join(failure, fmt.Errorf("listing events, %w", err))
	}
	r.report.summary(r.history.snapshot(), r.picks, events.Items)
	return failure
}

// runner is one run in progress.
type runner struct {
	cluster Cluster
	client  client.Client
	seed    uint64
	side    Side
	history *history
	picks   picks
	report  *report
	// submitted counts the jobs so far, to name the next.
	submitted int
}

func (r *runner) play(ctx context.Context, steps []step) error {
	for _, s := range steps {
		r.report.step(s.action.describe(r.picks))
		err := s.action.play(ctx, r)
		r.report.changes(r.history.snapshot())
		if err == nil {
			continue
		}
		err = fmt.Errorf("the step at line %d failed: %w", s.line, err)
		if r.side.Unmet == nil || !isExpectation(s.action) || ctx.Err() != nil {
			return err
		}
		r.side.Unmet(err)
	}
	return nil
}

func (r *runner) kubectl(ctx context.Context, stdin io.Reader, c command) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return r.cluster.Kubectl(ctx, stdin, c...)
}

// run runs a command from the file. Names come from the cluster, so it is checked again with them filled in.
func (r *runner) run(ctx context.Context, c command) (string, error) {
	c = r.picks.expandCommand(c)
	if err := c.validate(); err != nil {
		return "", err
	}
	return r.kubectl(ctx, nil, c)
}

// observe reads the API server directly, so that a step sees what the one before it wrote.
func (r *runner) observe(ctx context.Context, checks []check) (state, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var (
		nodes corev1.NodeList
		pods  corev1.PodList
		jobs  batchv1.JobList
	)
	for _, list := range []client.ObjectList{&nodes, &pods, &jobs} {
		if err := fetch.Paged(r.client).List(ctx, list); err != nil {
			return state{}, fmt.Errorf("reading the cluster, %w", err)
		}
	}
	outputs := map[string]output{}
	for _, c := range checks {
		if c, ok := c.(outputCheck); ok {
			text, err := r.run(ctx, c.command)
			outputs[c.command.String()] = output{text: text, err: err}
		}
	}
	return state{claims: r.history.snapshot(), nodes: nodes.Items, pods: pods.Items, jobs: jobs.Items, picks: r.picks, outputs: outputs}, nil
}

// poll calls done until it returns true or the time is up, and one last time then. Unlike a context's deadline, that
// never cuts a call short, so a failure says what was seen.
func (r *runner) poll(ctx context.Context, limit time.Duration, done func() bool) error {
	deadline := time.Now().Add(limit)
	for {
		last := !time.Now().Before(deadline)
		if done() || last {
			return context.Cause(ctx)
		}
		r.report.changes(r.history.snapshot())
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(min(pollInterval, time.Until(deadline))):
		}
	}
}

func (r *runner) eventually(ctx context.Context, limit time.Duration, try func() error) error {
	var failure error
	if err := r.poll(ctx, limit, func() bool { failure = try(); return failure == nil }); err != nil {
		return err
	}
	if failure != nil {
		return fmt.Errorf("not met within %s\n%w", limit, failure)
	}
	return nil
}

func (r *runner) consistently(ctx context.Context, limit time.Duration, try func() error) error {
	var failure error
	if err := r.poll(ctx, limit, func() bool { failure = try(); return failure != nil }); err != nil {
		return err
	}
	if failure != nil {
		return fmt.Errorf("did not hold for %s\n%w", limit, failure)
	}
	return nil
}
