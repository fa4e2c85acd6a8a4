// Package companion carries out decisions beside an unmodified Karpenter, with nothing but the API server. It removes
// no node: it explains, taints, and tells Karpenter what to keep with do-not-disrupt. See designs/companion.md.
package companion

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"

	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"

	"github.com/karpenter-scaledown/scaledown/internal/options"
	"github.com/karpenter-scaledown/scaledown/internal/version"
)

// name is that of the program, of its Lease, and of the source of its events.
const name = "scaledown-companion"

// Run reads the command line, and serves until the context ends.
func Run(ctx context.Context) error {
	var flags options.Companion
	if err := flags.AddFlags(flag.CommandLine); err != nil {
		return err
	}
	settings := ManagerOptions()
	flag.BoolVar(&settings.LeaderElection, "leader-elect", false, "Elect a leader, so that only one of several replicas works.")
	flag.StringVar(&settings.LeaderElectionNamespace, "leader-election-namespace", "", "The namespace of the Lease. The default is the pod's own.")
	flag.StringVar(&settings.Metrics.BindAddress, "metrics-bind-address", "0", `The address that serves /metrics, such as ":8080". "0" serves none.`)
	flag.StringVar(&settings.HealthProbeBindAddress, "health-probe-bind-address", ":8081", "The address that serves /healthz and /readyz.")
	showVersion := flag.Bool("version", false, "Print the version and exit.")
	var logging zap.Options
	logging.BindFlags(flag.CommandLine)
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; give a flag its value with =, as in --floors=false", flag.Arg(0))
	}
	if *showVersion {
		fmt.Println(name, "version", version.String())
		return nil
	}
	logger := zap.New(zap.UseFlagOptions(&logging))
	controllerruntime.SetLogger(logger)
	klog.SetLogger(logger)

	config, err := controllerruntime.GetConfig()
	if err != nil {
		return fmt.Errorf("reading the kubeconfig, %w", err)
	}
	m, err := manager.New(config, settings)
	if err != nil {
		return err
	}
	if err := errors.Join(Register(ctx, m, flags, clock.RealClock{}), m.AddHealthzCheck("ping", healthz.Ping), m.AddReadyzCheck("cache", synced(m.GetCache()))); err != nil {
		return err
	}
	logger.Info("starting", "version", version.String(), "onCompletion", flags.OnCompletion, "floors", flags.Floors,
		"honorClusterAutoscalerAnnotations", flags.HonorClusterAutoscalerAnnotations)
	return m.Start(ctx)
}

// ManagerOptions are those that the controllers rely on.
func ManagerOptions() manager.Options {
	return manager.Options{
		LeaderElectionID: name, LeaderElectionReleaseOnCancel: true,
		Cache: cache.Options{DefaultTransform: trim},
		// An inventory uses helpers of core's that look for its options.
		BaseContext: func() context.Context {
			return coreoptions.ToContext(context.Background(), &coreoptions.Options{FeatureGates: coreoptions.DefaultFeatureGates()})
		},
	}
}

func synced(informers cache.Cache) healthz.Checker {
	return func(request *http.Request) error {
		if !informers.WaitForCacheSync(request.Context()) {
			return errors.New("the cluster has not been read yet")
		}
		return nil
	}
}
