package cli

import (
	"context"
	"fmt"

	"github.com/awslabs/operatorpkg/object"
	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
)

func (a *App) connect() (cluster.Client, error) {
	config, err := a.Connection.ToRESTConfig()
	if err != nil {
		return cluster.Client{}, fmt.Errorf("reading the kubeconfig, %w", err)
	}
	// Client-side throttling would only stretch the pages of a list.
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	// A few known kinds need no discovery.
	mapper := meta.NewDefaultRESTMapper(nil)
	for _, kind := range []client.Object{&v1.NodePool{}, &v1.NodeClaim{}, &corev1.Node{}, &corev1.PersistentVolume{}} {
		mapper.Add(object.GVK(kind), meta.RESTScopeRoot)
	}
	for _, kind := range []client.Object{
		&corev1.Pod{}, &policyv1.PodDisruptionBudget{}, &corev1.PersistentVolumeClaim{}, &batchv1.Job{}, &appsv1.Deployment{}, &appsv1.ReplicaSet{},
	} {
		mapper.Add(object.GVK(kind), meta.RESTScopeNamespace)
	}
	kube, err := client.New(config, client.Options{Mapper: mapper})
	if err != nil {
		return cluster.Client{}, fmt.Errorf("connecting to %s, %w", config.Host, err)
	}
	return cluster.Client{Client: client.WithFieldOwner(kube, cluster.FieldOwner), ChunkSize: a.ChunkSize}, nil
}

// App holds what all commands share.
type App struct {
	genericiooptions.IOStreams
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
