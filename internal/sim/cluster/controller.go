package cluster

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strconv"

	"github.com/karpenter-scaledown/scaledown/internal/version"
)

const controllerPackage = version.Module + "/cmd/" + string(controller)

// ControllerLog returns the path of the controller's log, which grows across restarts.
func (c *Cluster) ControllerLog() string { return c.dir.own(controller).log }

// MetricsURL returns the URL of the controller's metrics, with its /metrics path.
// It changes with each StartController, and is empty before the first.
func (c *Cluster) MetricsURL() string { return c.metricsURL(controller) }

// KillController ends the controller as a crash would, and waits until it is gone.
func (c *Cluster) KillController() error { return c.dir.own(controller).kill() }

// StartController starts karpenter-kwok, or stock, and waits until it is ready. args override the default arguments.
func (c *Cluster) StartController(ctx context.Context, args ...string) error {
	if err := c.checkStartable(controller); err != nil {
		return err
	}
	path, err := findController(ctx, cmp.Or(c.Stock.Path, c.ControllerPath), io.Discard)
	if err != nil {
		return err
	}
	if err := c.installOwnCRDs(ctx); err != nil {
		return err
	}
	if err := c.noteController(ctx, path); err != nil {
		return err
	}
	return withPorts(2, func(ports []int) error {
		all := append([]string{
			"--disable-leader-election=true",
			// A core that lacks a gate ignores it.
			"--feature-gates=StaticCapacity=true",
			"--metrics-port=" + strconv.Itoa(ports[0]),
			"--health-probe-port=" + strconv.Itoa(ports[1]),
		}, args...)
		return c.serve(ctx, server{
			role: controller, path: path, args: all,
			env:     append(slices.Clone(c.ControllerEnv), "KUBECONFIG="+cmp.Or(c.ControllerKubeconfig, c.Kubeconfig()), "BIND_ADDRESS="+loopback),
			metrics: address(lastPort(all, "metrics-port")),
			health:  address(lastPort(all, "health-probe-port")),
		})
	})
}

func (c *Cluster) controllerName() string {
	if c.Stock.Path != "" {
		return "stock Karpenter " + c.Stock.Version
	}
	return string(controller)
}

// lastPort returns the value that the controller will take for a port flag. It reports bad values itself.
func lastPort(args []string, flag string) int {
	port, _ := strconv.Atoi(lastValue(args, flag))
	return port
}

func findController(ctx context.Context, given string, progress io.Writer) (string, error) {
	if given != "" {
		return findGiven("the controller", given)
	}
	return findCommand(ctx, controller, progress)
}
