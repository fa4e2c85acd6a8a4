//go:build core_v1_14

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

	"github.com/karpenter-scaledown/scaledown/internal/core/wiring"
)

// NewControllers is as on later cores, but takes no predictions.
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
	opts ...option.Function[ControllerOptions],
) []controller.Controller {
	return attach(ctx, mgr, wiring.Host{
		Clock: clk, Client: kubeClient, Recorder: recorder, CloudProvider: cloudProvider, Cluster: cluster,
		Core: func(kubeClient client.Client, recorder events.Recorder) []controller.Controller {
			return core.NewControllers(ctx, mgr, clk, kubeClient, recorder, cloudProvider, undecoratedCloudProvider, cluster, instanceTypes, opts...)
		},
	})
}
