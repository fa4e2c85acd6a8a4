// Package controllers is a drop-in for sigs.k8s.io/karpenter/pkg/controllers. A provider adopts karpenter-scaledown by
// importing this package instead, with no other change. The import also adds the extension's flags to core's.
package controllers

import (
	"context"
	"fmt"
	"os"

	"github.com/awslabs/operatorpkg/controller"
	"github.com/awslabs/operatorpkg/option"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	core "sigs.k8s.io/karpenter/pkg/controllers"
	"sigs.k8s.io/karpenter/pkg/controllers/nodeoverlay"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator"
	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"
	"sigs.k8s.io/karpenter/pkg/state/prediction"

	"github.com/karpenter-scaledown/scaledown/internal/core/wiring"
	"github.com/karpenter-scaledown/scaledown/internal/options"
	"github.com/karpenter-scaledown/scaledown/internal/recording"
	"github.com/karpenter-scaledown/scaledown/internal/startup"
	"github.com/karpenter-scaledown/scaledown/internal/version"
)

func init() {
	coreoptions.Injectables = append(coreoptions.Injectables, &options.Flags{})
}

// ControllerOptions is core's type of that name.
type ControllerOptions = core.ControllerOptions

// WithoutVPAPrediction is core's option of that name.
func WithoutVPAPrediction() option.Function[ControllerOptions] {
	return core.WithoutVPAPrediction()
}

// WithRegistrationHook is core's option of that name.
func WithRegistrationHook(hook cloudprovider.NodeLifecycleHook) option.Function[ControllerOptions] {
	return core.WithRegistrationHook(hook)
}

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
	log.FromContext(ctx).Info("attaching karpenter-scaledown", "version", version.String())
	if err := startup.CheckCRDs(mgr.GetRESTMapper()); err != nil {
		// The operator can mend this, and a stack trace would only bury how.
		fmt.Fprintln(os.Stderr, "karpenter-scaledown cannot start:", err)
		os.Exit(1)
	}
	ownRecorder, err := recording.NewRecorder(ctx, mgr, operator.AppName)
	if err != nil {
		panic(err)
	}
	controllers, err := wiring.Controllers(ctx, wiring.Host{
		Options:       options.FromContext(ctx),
		Clock:         clk,
		Client:        kubeClient,
		Live:          mgr.GetAPIReader(),
		Recorder:      recorder,
		OwnRecorder:   ownRecorder,
		CloudProvider: cloudProvider,
		Cluster:       cluster,
		Core: func(kubeClient client.Client, recorder events.Recorder) []controller.Controller {
			return core.NewControllers(ctx, mgr, clk, kubeClient, recorder, cloudProvider, undecoratedCloudProvider,
				cluster, instanceTypes, predictions, opts...)
		},
	})
	if err != nil {
		panic(err)
	}
	return controllers
}
