// Package cli has what the plugin's commands share on the command line: flags, the question, watching and completion.
package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // A kubeconfig may name any auth-provider that kubectl knows.
	"k8s.io/utils/clock"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
)

// App holds what all commands share.
type App struct {
	genericiooptions.IOStreams
	Clock      clock.Clock
	Connection *genericclioptions.ConfigFlags
	Format     print.Format
	ChunkSize  uint32
	// Started means that the command line has been accepted, so that an error is no longer one of usage.
	Started bool
}

// Connected makes the body of a command out of a function that needs the cluster.
func (a *App) Connected(run func(ctx context.Context, kube cluster.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		a.Started = true
		kube, err := a.connect()
		if err != nil {
			return err
		}
		return run(cmd.Context(), kube, args)
	}
}

func (a *App) connect() (cluster.Client, error) {
	config, err := a.Connection.ToRESTConfig()
	if err != nil {
		return cluster.Client{}, fmt.Errorf("reading the kubeconfig, %w", err)
	}
	return cluster.Connect(config, int64(a.ChunkSize), a.Clock)
}

// AwaitExtension is that of cluster.Client, and explains the wait if it is long.
func (a *App) AwaitExtension(ctx context.Context, kube cluster.Client, pool *v1.NodePool, timeout time.Duration) error {
	defer a.SayIfSlow("Waiting up to %s to see whether the extension renews its Lease.", timeout)()
	return kube.AwaitExtension(ctx, pool, timeout)
}
