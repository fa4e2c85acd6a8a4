// Package wiring joins the extension to core: it takes core's controllers, swaps some and adds its own.
package wiring

import (
	"context"

	"github.com/awslabs/operatorpkg/controller"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	deprovisioning "sigs.k8s.io/karpenter/pkg/controllers/static/deprovisioning"
	"sigs.k8s.io/karpenter/pkg/events"
	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/static"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/warnings"
	"github.com/karpenter-scaledown/scaledown/internal/fetch"
)

// Host is what a provider's main hands over.
type Host struct {
	Clock clock.Clock
	// Client reads from the cache, and Live from the API server.
	Client        client.Client
	Live          client.Reader
	Recorder      events.Recorder
	CloudProvider cloudprovider.CloudProvider
	Cluster       *state.Cluster
	// Core builds core's controllers.
	Core func(client.Client, events.Recorder) []controller.Controller
}

// Controllers returns all that should run, or an error if core is not what the extension was written for.
func Controllers(ctx context.Context, host Host) ([]controller.Controller, error) {
	source := fetch.Source{
		Cache:         host.Client,
		Clock:         host.Clock,
		CloudProvider: host.CloudProvider,
		Marked:        fetch.MarkedIn(host.Cluster),
	}
	controllers := host.Core(host.Client, host.Recorder)
	if coreoptions.FromContext(ctx).FeatureGates.StaticCapacity {
		if err := replace(controllers, func(*deprovisioning.Controller) controller.Controller {
			return static.NewController(source, host.Live, host.Client, host.Recorder)
		}); err != nil {
			return nil, err
		}
	}
	return append(controllers, warnings.NewController(host.Recorder)), nil
}
