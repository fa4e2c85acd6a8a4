//go:build !core_v1_14

package controllers

import (
	"context"

	"github.com/awslabs/operatorpkg/controller"
	"github.com/awslabs/operatorpkg/option"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	core "sigs.k8s.io/karpenter/pkg/controllers"
	"sigs.k8s.io/karpenter/pkg/controllers/nodeoverlay"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/state/prediction"

	"github.com/karpenter-scaledown/scaledown/internal/core/wiring"
)

// NewControllers returns core's controllers with the extension attached. Like core's other start-up checks it panics
// on failure: where core's controllers are not the expected ones, running on would ignore what users have asked for.
// Where the cluster lacks the extension's CRDs, it ends the program with the command that installs them.
func NewControllers(
	ctx context.Context,
	mgr manager.Manager,
	clk clock.Clock,
	kubeClient client.Client,
	recorder events.Recorder,
	cloudProvider cloudprovider.CloudProvider,
	undecoratedCloudProvider cloudprovider.CloudProvider,
	cluster *state.Cluster,
	instanceTypes *nodeoverlay.InstanceTypeStore,
	predictions *prediction.Store,
	opts ...option.Function[ControllerOptions],
) []controller.Controller {
	return attach(ctx, mgr, wiring.Host{
		Clock: clk, Client: kubeClient, Recorder: recorder, CloudProvider: cloudProvider, Cluster: cluster,
		Core: func(kubeClient client.Client, recorder events.Recorder) []controller.Controller {
			return core.NewControllers(ctx, mgr, clk, kubeClient, recorder, cloudProvider, undecoratedCloudProvider, cluster, instanceTypes, predictions, opts...)
		},
	})
}
