package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/karpenter-scaledown/scaledown/internal/sim/web"
)

// A server is the controller, the companion or a guest, ready to be started.
type server struct {
	role      role
	path      string
	args, env []string
	// metrics and health are the addresses on which args make it listen. A guest has no metrics.
	metrics, health string
}

func (c *Cluster) checkStartable(r role) error {
	if found, err := c.dir.read(); err != nil || found.ID != c.ID {
		return fmt.Errorf("cluster %q: %w", c.name, ErrNotFound)
	}
	if c.dir.own(r).running() {
		return fmt.Errorf("%s is already running on cluster %q", r, c.name)
	}
	return nil
}

// serve starts the server and waits until it is ready. On failure it leaves no process behind.
func (c *Cluster) serve(ctx context.Context, s server) error {
	urls := []string{"http://" + s.health + "/readyz"}
	if s.metrics != "" {
		metricsURL := "http://" + s.metrics + "/metrics"
		if err := os.WriteFile(c.metricsURLFile(s.role), []byte(metricsURL), 0o600); err != nil {
			return err
		}
		urls = append(urls, metricsURL)
	}

	p := c.dir.own(s.role)
	var earlierRuns int64
	if log, err := os.Stat(p.log); err == nil {
		earlierRuns = log.Size()
	}
	cmd := exec.Command(s.path, s.args...)
	cmd.Env = c.environ(s.env...)
	exited, err := p.start(cmd)
	if err != nil {
		return err
	}
	alive := func() error {
		if len(exited) > 0 {
			return p.exitError(earlierRuns)
		}
		return nil
	}
	for _, url := range urls {
		if err := await(ctx, string(s.role), alive, func(ctx context.Context) error { return probe(ctx, url) }); err != nil {
			return errors.Join(err, p.kill())
		}
	}
	return nil
}

func (c *Cluster) metricsURLFile(r role) string {
	if r == controller {
		return c.dir.path("metrics-url")
	}
	return c.dir.path(string(r) + "-metrics-url")
}

func (c *Cluster) metricsURL(r role) string {
	url, _ := os.ReadFile(c.metricsURLFile(r))
	return string(url)
}

// lastValue returns the value that a program will take for a flag that is given more than once.
func lastValue(args []string, flag string) (last string) {
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		if name != "-"+flag && name != "--"+flag {
			continue
		}
		if !joined && i+1 < len(args) {
			value = args[i+1]
		}
		last = value
	}
	return last
}

func probe(ctx context.Context, url string) error {
	return web.Get(ctx, url, nil, io.Discard)
}
