// Package controllers is a drop-in for sigs.k8s.io/karpenter/pkg/controllers. A provider adopts karpenter-scaledown by
// importing this package instead, with no other change. The import also adds the extension's flags to core's.
package controllers

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/awslabs/operatorpkg/controller"
	"github.com/awslabs/operatorpkg/option"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	core "sigs.k8s.io/karpenter/pkg/controllers"
	"sigs.k8s.io/karpenter/pkg/operator"
	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"

	"github.com/karpenter-scaledown/scaledown/internal/core/adapter"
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

// WithRegistrationHook is core's option of that name.
func WithRegistrationHook(hook cloudprovider.NodeLifecycleHook) option.Function[ControllerOptions] {
	return core.WithRegistrationHook(hook)
}

// attach is NewControllers for any core. It completes the host.
func attach(ctx context.Context, mgr manager.Manager, host wiring.Host) []controller.Controller {
	log.FromContext(ctx).Info("attaching karpenter-scaledown", "version", version.String())
	if err := errors.Join(adapter.Check(ctx, version.Core()), startup.CheckCRDs(mgr.GetRESTMapper())); err != nil {
		// The operator can mend this, and a stack trace would only bury how.
		fmt.Fprintln(os.Stderr, "karpenter-scaledown cannot start:", err)
		os.Exit(1)
	}
	ownRecorder, err := recording.NewRecorder(ctx, mgr, operator.AppName)
	if err != nil {
		panic(err)
	}
	host.Options, host.Live, host.OwnRecorder = options.FromContext(ctx), mgr.GetAPIReader(), ownRecorder
	controllers, err := wiring.Controllers(ctx, host)
	if err != nil {
		panic(err)
	}
	return controllers
}
