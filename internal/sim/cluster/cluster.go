// Package cluster runs a local Kubernetes control plane with simulated nodes and karpenter-kwok on it.
//
// All that is known about a cluster lies in one folder of the user's cache, so any process can open or stop it.
// Clusters listen on loopback only, and never use the user's kubeconfig or KWOK settings.
package cluster

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Cluster is a handle on a local cluster.
type Cluster struct {
	name string
	dir  folder
	record
	// ControllerKubeconfig, if set, replaces the administrator's for the controllers that this handle starts.
	ControllerKubeconfig string
	// CompanionKubeconfig does the same for the companions.
	CompanionKubeconfig string
	// ControllerEnv has further variables for those controllers, each as NAME=value. They inherit none of the user's settings.
	ControllerEnv []string
}

// Name returns the name under which Open finds the cluster.
func (c *Cluster) Name() string { return c.name }

// Kubeconfig returns the path of the administrator's kubeconfig.
func (c *Cluster) Kubeconfig() string { return c.dir.kwokctl("kubeconfig.yaml") }

// KubectlPath returns the path of a kubectl of the cluster's version.
func (c *Cluster) KubectlPath() string { return c.Tools.Kubectl }

// Path returns the folders to put before PATH: kubectl's, and that of the kubectl-scaledown beside this program or the
// controller, if there is one.
func (c *Cluster) Path() string {
	path := filepath.Dir(c.KubectlPath())
	self, _ := os.Executable()
	for _, program := range []string{self, c.ControllerPath} {
		if _, err := exec.LookPath(filepath.Join(filepath.Dir(program), "kubectl-scaledown")); err == nil && filepath.IsAbs(program) {
			return path + string(os.PathListSeparator) + filepath.Dir(program)
		}
	}
	return path
}

// RESTConfig returns the administrator's client configuration, without a rate limit.
func (c *Cluster) RESTConfig() (*rest.Config, error) {
	// Loading the file directly rules out client-go's fallback to an in-cluster configuration.
	file, err := clientcmd.LoadFromFile(c.Kubeconfig())
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig of cluster %q: %w", c.name, err)
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, &clientcmd.ConfigOverrides{}).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig of cluster %q: %w", c.name, err)
	}
	config.QPS = -1
	return config, nil
}

// Kubectl runs kubectl against the cluster. It returns the combined output, also on failure. stdin may be nil.
func (c *Cluster) Kubectl(ctx context.Context, stdin io.Reader, args ...string) (string, error) {
	// Without its kubeconfig, kubectl would try whatever listens on its default port.
	if _, err := os.Stat(c.Kubeconfig()); err != nil {
		return "", fmt.Errorf("cluster %q: %w", c.name, ErrNotFound)
	}
	cmd := exec.CommandContext(ctx, c.KubectlPath(), args...)
	// Variables, because kubectl accepts no flag before the name of a plugin.
	cmd.Env = c.environ("KUBECONFIG="+c.Kubeconfig(), "KUBECACHEDIR="+c.dir.path("kubectl-cache"), "KUBERC=off",
		"PATH="+c.Path()+string(os.PathListSeparator)+os.Getenv("PATH"))
	cmd.Stdin = stdin
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	if err != nil {
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		return string(output), fmt.Errorf("kubectl %s: %w", strings.Join(args, " "), err)
	}
	return string(output), nil
}

// environ builds a child's environment from nothing, so that no setting of the user's can steer it.
func (c *Cluster) environ(extra ...string) []string {
	env := []string{"HOME=" + string(c.dir)}
	for _, key := range []string{"PATH", "TMPDIR", "GOCOVERDIR", "GOMAXPROCS"} {
		if value, ok := os.LookupEnv(key); ok {
			env = append(env, key+"="+value)
		}
	}
	return append(env, extra...)
}
