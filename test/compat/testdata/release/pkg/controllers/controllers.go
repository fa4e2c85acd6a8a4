// Package controllers declares what the release exported from the package of that name.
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
)

type ControllerOptions = core.ControllerOptions

func WithoutVPAPrediction() option.Function[ControllerOptions] { return nil }

func WithRegistrationHook(cloudprovider.NodeLifecycleHook) option.Function[ControllerOptions] {
	return nil
}

func NewControllers(
	context.Context,
	manager.Manager,
	clock.Clock,
	client.Client,
	events.Recorder,
	cloudprovider.CloudProvider,
	cloudprovider.CloudProvider,
	*state.Cluster,
	*nodeoverlay.InstanceTypeStore,
	*prediction.Store,
	...option.Function[ControllerOptions],
) []controller.Controller {
	return nil
}
