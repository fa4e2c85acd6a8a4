//go:build !core_v1_14

package provider

import (
	"context"

	"github.com/awslabs/operatorpkg/controller"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/operator"

	"github.com/karpenter-scaledown/scaledown/pkg/controllers"
)

func newControllers(ctx context.Context, op *operator.Operator, overlaid, plain cloudprovider.CloudProvider, cluster *state.Cluster, opts ...controllerOption) []controller.Controller {
	return controllers.NewControllers(ctx, op.Manager, op.Clock, op.GetClient(), op.EventRecorder, overlaid, plain, cluster, op.InstanceTypeStore, op.PredictionStore, opts...)
}
