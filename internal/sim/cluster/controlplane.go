package cluster

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"text/template"
	"time"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/sim/tools"
	"github.com/karpenter-scaledown/scaledown/kwok"
)

//go:embed kwokctl.yaml.tmpl
var kwokctlConfig string

//go:embed most-allocated.yaml
var mostAllocatedConfig []byte

func (c *Cluster) startControlPlane(ctx context.Context) error {
	return withPorts(6, func(ports []int) error {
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
		if err := c.launch(ctx, config); err != nil {
			return err
		}
		return await(ctx, string(kwokController), c.dir.checkComponents, func(ctx context.Context) error {
			return probe(ctx, "http://"+address(ports[3])+"/healthz")
		})
	})
}

// launch restarts components that exit while the cluster comes up. kwokctl starts all of them at once, and on a
// busy machine kube-controller-manager gives up on the API server before that is ready.
func (c *Cluster) launch(ctx context.Context, config string) error {
	args := []string{"create", "cluster", "--config=" + config, "--kubeconfig="}
	for attempt := 1; ; attempt++ {
		err := c.runKwokctl(ctx, args...)
		if err == nil {
			err = c.bootstrap(ctx)
		}
		if !errors.Is(err, errComponentDied) || errors.Is(err, errPortTaken) || attempt == 10 {
			return err
		}
		if err := c.dir.stopKwokctl(); err != nil {
			return err
		}
		for _, r := range components {
			// kwokctl takes an unreaped process for a live one.
			if p := c.dir.component(r); p.died() {
				if err := errors.Join(os.Remove(p.pidFile), os.Remove(p.log)); err != nil {
					return err
				}
			}
		}
		args = []string{"start", "cluster"}
	}
}

func (c *Cluster) writeConfig(path string, ports []int) error {
	var scheduler string
	if c.MostAllocated {
		scheduler = c.dir.path("most-allocated.yaml")
		if err := os.WriteFile(scheduler, mostAllocatedConfig, 0o600); err != nil {
			return err
		}
	}
	var config bytes.Buffer
	err := template.Must(template.New("kwokctl").Parse(kwokctlConfig)).Execute(&config, struct {
		Address, Version, PluginDir, SchedulerConfig string
		Tools                                        tools.Paths
		Ports                                        []int
		AdmissionPolicies                            bool
	}{loopback, tools.KubernetesVersion, c.dir.path("volume-plugins"), scheduler, c.Tools, ports, c.AdmissionPolicies})
	if err != nil {
		return err
	}
	for _, stages := range lo.Must(fs.Glob(kwok.Files, "stages/*.yaml")) {
		config.WriteString("---\n")
		config.Write(lo.Must(kwok.Files.ReadFile(stages)))
	}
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
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-exited:
			if err != nil {
				return p.exitError(0)
			}
			return nil
		case <-time.After(200 * time.Millisecond):
			// kwokctl would wait minutes for an API server that is dead.
			if err := c.dir.checkComponents(); err != nil {
				return err
			}
		}
	}
}

var errComponentDied = errors.New("the control plane failed")

func (f folder) checkComponents() error {
	for _, r := range components {
		if p := f.component(r); p.died() {
			return fmt.Errorf("%w: %w", errComponentDied, p.exitError(0))
		}
	}
	return nil
}

// stopKwokctl asks first: killed outright, kwokctl could leave a child whose id it has not yet recorded.
func (f folder) stopKwokctl() error {
	if err := f.own(kwokctl).stop(syscall.SIGTERM, 3*time.Second); err != nil {
		return f.own(kwokctl).kill()
	}
	return nil
}

func (f folder) stopControlPlane() error {
	err := f.stopKwokctl()
	// The data is about to be deleted, so a graceful shutdown would only cost time.
	for _, r := range components {
		err = errors.Join(err, f.component(r).kill())
	}
	return err
}
