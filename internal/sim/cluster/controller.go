package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/karpenter-scaledown/scaledown/internal/sim/tools"
	"github.com/karpenter-scaledown/scaledown/internal/sim/web"
	"github.com/karpenter-scaledown/scaledown/internal/version"
)

const (
	controllerPackage = version.Module + "/cmd/" + string(controller)
	metricsURLFile    = "metrics-url"
)

// ControllerLog returns the path of the controller's log, which grows across restarts.
func (c *Cluster) ControllerLog() string { return c.dir.own(controller).log }

// MetricsURL returns the URL of the controller's metrics, with its /metrics path.
// It changes with each StartController, and is empty before the first.
func (c *Cluster) MetricsURL() string {
	url, _ := os.ReadFile(c.dir.path(metricsURLFile))
	return string(url)
}

// KillController ends the controller as a crash would, and waits until it is gone.
func (c *Cluster) KillController() error { return c.dir.own(controller).kill() }

// StartController starts karpenter-kwok and waits until it is ready. args override the default arguments.
func (c *Cluster) StartController(ctx context.Context, args ...string) error {
	if r, err := c.dir.read(); err != nil || r.ID != c.ID {
		return fmt.Errorf("cluster %q: %w", c.name, ErrNotFound)
	}
	if c.dir.own(controller).running() {
		return fmt.Errorf("%s is already running on cluster %q", controller, c.name)
	}
	path, err := findController(ctx, c.ControllerPath, io.Discard)
	if err != nil {
		return err
	}
	return withPorts(2, func(ports []int) error {
		if err := c.runController(ctx, path, args, ports[0], ports[1]); err != nil {
			return errors.Join(err, c.KillController())
		}
		return nil
	})
}

func (c *Cluster) runController(ctx context.Context, path string, args []string, metricsPort, healthPort int) error {
	args = append([]string{
		"--disable-leader-election=true",
		"--feature-gates=StaticCapacity=true",
		"--metrics-port=" + strconv.Itoa(metricsPort),
		"--health-probe-port=" + strconv.Itoa(healthPort),
	}, args...)
	metricsURL := "http://" + address(lastPort(args, "metrics-port")) + "/metrics"
	readyURL := "http://" + address(lastPort(args, "health-probe-port")) + "/readyz"
	if err := os.WriteFile(c.dir.path(metricsURLFile), []byte(metricsURL), 0o600); err != nil {
		return err
	}

	p := c.dir.own(controller)
	var earlierRuns int64
	if log, err := os.Stat(p.log); err == nil {
		earlierRuns = log.Size()
	}
	cmd := exec.Command(path, args...)
	cmd.Env = c.environ("KUBECONFIG="+cmp.Or(c.ControllerKubeconfig, c.Kubeconfig()), "BIND_ADDRESS="+loopback)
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
	for _, url := range []string{readyURL, metricsURL} {
		if err := await(ctx, string(controller), alive, func(ctx context.Context) error { return probe(ctx, url) }); err != nil {
			return err
		}
	}
	return nil
}

// lastPort returns the value that the controller will take for a port flag. It reports bad values itself.
func lastPort(args []string, flag string) (port int) {
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		if name != "-"+flag && name != "--"+flag {
			continue
		}
		if !joined && i+1 < len(args) {
			value = args[i+1]
		}
		port, _ = strconv.Atoi(value)
	}
	return port
}

func probe(ctx context.Context, url string) error {
	return web.Get(ctx, url, nil, io.Discard)
}

// findController returns an absolute path, which stays valid for a process that opens the cluster from elsewhere.
func findController(ctx context.Context, given string, progress io.Writer) (string, error) {
	if given != "" {
		path, err := exec.LookPath(given)
		if err != nil {
			return "", fmt.Errorf("finding the controller: %w", err)
		}
		return filepath.Abs(path)
	}
	if self, err := os.Executable(); err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), string(controller))); err == nil {
			return path, nil
		}
	}
	if path, err := exec.LookPath(string(controller)); err == nil {
		return path, nil
	}
	// Only a module that was downloaded has a checksum; a checkout's version may be published nowhere.
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Path == version.Module && info.Main.Sum != "" {
		return tools.EnsureCommand(ctx, controllerPackage, info.Main.Version, progress)
	}
	return "", fmt.Errorf("%s is neither beside this program nor on PATH; run `make build` and use the programs in bin/", controller)
}
