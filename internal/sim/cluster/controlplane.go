package cluster

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"os"
	"os/exec"
	"syscall"
	"text/template"
	"time"

	"github.com/karpenter-scaledown/scaledown/internal/sim/tools"
	"github.com/karpenter-scaledown/scaledown/kwok"
)

//go:embed kwokctl.yaml.tmpl
var kwokctlConfig string

func (c *Cluster) startControlPlane(ctx context.Context) error {
	return withPorts(4, func(ports []int) error {
		// An earlier attempt may have got part of the way.
		if err := c.dir.stopControlPlane(); err != nil {
			return err
		}
		if err := os.RemoveAll(c.dir.kwokctl()); err != nil {
			return err
		}
		config := c.dir.path("kwokctl.yaml")
		if err := c.writeConfig(config, ports); err != nil {
			return err
		}
		if err := c.runKwokctl(ctx, "create", "cluster", "--config="+config, "--kubeconfig="); err != nil {
			return err
		}
		return c.bootstrap(ctx)
	})
}

func (c *Cluster) writeConfig(path string, ports []int) error {
	var config bytes.Buffer
	err := template.Must(template.New("kwokctl").Parse(kwokctlConfig)).Execute(&config, struct {
		Address, Version, PluginDir string
		Tools                       tools.Paths
		Ports                       []int
	}{loopback, tools.KubernetesVersion, c.dir.path("volume-plugins"), c.Tools, ports})
	if err != nil {
		return err
	}
	config.WriteString("---\n" + kwok.Stages())
	return os.WriteFile(path, config.Bytes(), 0o600)
}

func (c *Cluster) runKwokctl(ctx context.Context, args ...string) error {
	cmd := exec.Command(c.Tools.Kwokctl, append(args, "--name="+c.name)...)
	cmd.Dir = string(c.dir)
	cmd.Env = c.environ("KWOK_WORKDIR=" + c.dir.path("kwok"))
	p := c.dir.own(kwokctl)
	exited, err := p.start(cmd)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-exited:
		if err != nil {
			return errors.Join(p.exitError(0), c.dir.checkComponents())
		}
		return nil
	}
}

// checkComponents fails if a component has been started and has died.
func (f folder) checkComponents() error {
	for _, r := range components {
		p := f.component(r)
		// One that has logged nothing may be too young to have a command line.
		if log, err := os.Stat(p.log); err == nil && log.Size() > 0 && !p.running() {
			return p.exitError(0)
		}
	}
	return nil
}

func (f folder) stopControlPlane() error {
	// kwokctl is asked first: killed outright, it could leave a child whose id it has not yet recorded.
	err := f.own(kwokctl).stop(syscall.SIGTERM, 3*time.Second)
	if err != nil {
		err = f.own(kwokctl).kill()
	}
	// The data is about to be deleted, so a graceful shutdown would only cost time.
	for _, r := range components {
		err = errors.Join(err, f.component(r).kill())
	}
	return err
}
