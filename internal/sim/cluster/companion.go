package cluster

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/netip"
)

const (
	metricsAddressFlag = "metrics-bind-address"
	healthAddressFlag  = "health-probe-bind-address"
)

// CompanionLog returns the path of the companion's log, which grows across restarts.
func (c *Cluster) CompanionLog() string { return c.dir.own(companion).log }

// CompanionMetricsURL returns the URL of the companion's metrics, with its /metrics path.
// It changes with each StartCompanion, and is empty before the first.
func (c *Cluster) CompanionMetricsURL() string { return c.metricsURL(companion) }

// KillCompanion ends the companion as a crash would, and waits until it is gone.
func (c *Cluster) KillCompanion() error { return c.dir.own(companion).kill() }

// StartCompanion starts scaledown-companion and waits until it answers that it is ready. It has no power that args
// do not give it. They may choose its ports, but no address other than loopback.
func (c *Cluster) StartCompanion(ctx context.Context, args ...string) error {
	if err := c.checkStartable(companion); err != nil {
		return err
	}
	path, err := findCompanion(ctx, c.CompanionPath, io.Discard)
	if err != nil {
		return err
	}
	if err := c.installOwnCRDs(ctx); err != nil {
		return err
	}
	return withPorts(2, func(ports []int) error {
		all := append([]string{
			"--" + metricsAddressFlag + "=" + address(ports[0]),
			"--" + healthAddressFlag + "=" + address(ports[1]),
		}, args...)
		s := server{role: companion, path: path, args: all, env: []string{"KUBECONFIG=" + cmp.Or(c.CompanionKubeconfig, c.Kubeconfig())}}
		if s.metrics, err = loopbackAddress(all, metricsAddressFlag); err != nil {
			return err
		}
		if s.health, err = loopbackAddress(all, healthAddressFlag); err != nil {
			return err
		}
		return c.serve(ctx, s)
	})
}

func loopbackAddress(args []string, flag string) (string, error) {
	value := lastValue(args, flag)
	if parsed, err := netip.ParseAddrPort(value); err != nil || !parsed.Addr().IsLoopback() || parsed.Port() == 0 {
		return "", fmt.Errorf("the companion's --%s is %q; on a simulated cluster it must be a loopback address and a port, such as %s", flag, value, address(8080))
	}
	return value, nil
}

func findCompanion(ctx context.Context, given string, progress io.Writer) (string, error) {
	if given != "" {
		return findGiven("the companion", given)
	}
	return findCommand(ctx, companion, progress)
}
