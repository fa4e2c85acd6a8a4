package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"sigs.k8s.io/yaml"
)

// RestartAPIServer kills the API server, starts another on the same data and port, and waits until that is ready.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	ports, err := c.configuredPorts()
	if err != nil {
		return err
	}
	// As a reservation does, this keeps a cluster that is starting off the port. If it fails, another holds it for now.
	if hold, err := net.ListenPacket("udp", address(ports.KubeApiserverPort)); err == nil {
		defer func() { _ = hold.Close() }()
	}
	p := c.dir.component(apiServer)
	if err := p.kill(); err != nil {
		return err
	}
	if err := awaitFreePort(ctx, ports.KubeApiserverPort); err != nil {
		return fmt.Errorf("restarting %s: %w", apiServer, err)
	}
	// kwokctl starts the components that it has no record of.
	if err := errors.Join(os.Remove(p.pidFile), os.Remove(p.log)); err != nil {
		return err
	}
	if err := c.runKwokctl(ctx, "start", "cluster"); err != nil {
		return fmt.Errorf("restarting %s: %w", apiServer, err)
	}
	return c.bootstrap(ctx)
}

type controlPlanePorts struct{ EtcdPort, KubeApiserverPort int }

func (c *Cluster) configuredPorts() (controlPlanePorts, error) {
	var config struct{ Options controlPlanePorts }
	data, err := os.ReadFile(c.dir.path("kwokctl.yaml"))
	if err == nil {
		err = yaml.Unmarshal(data, &config)
	}
	if err != nil {
		return controlPlanePorts{}, fmt.Errorf("reading the ports of cluster %q: %w", c.name, err)
	}
	return config.Options, nil
}
