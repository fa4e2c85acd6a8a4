// Package integration tests controllers against a real API server, with no other controller in the way. Each spec
// calls Reconcile itself, and so decides what has and has not happened in between.
package integration

import (
	"context"
	"reflect"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	kwokapis "sigs.k8s.io/karpenter/kwok/apis"
	kwok "sigs.k8s.io/karpenter/kwok/cloudprovider"
	kwokoptions "sigs.k8s.io/karpenter/kwok/options"
	coreapis "sigs.k8s.io/karpenter/pkg/apis"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"
	coretest "sigs.k8s.io/karpenter/pkg/test"

	"github.com/karpenter-scaledown/scaledown/internal/apply/records"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/static"
	"github.com/karpenter-scaledown/scaledown/internal/core/adapter"
	"github.com/karpenter-scaledown/scaledown/internal/core/observe"
	"github.com/karpenter-scaledown/scaledown/internal/core/wiring"
	"github.com/karpenter-scaledown/scaledown/internal/engine"
	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
	"github.com/karpenter-scaledown/scaledown/internal/sim/tools"
	owncrds "github.com/karpenter-scaledown/scaledown/pkg/apis/crds"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var (
	config        *rest.Config
	kube          client.WithWatch
	cloudProvider cloudprovider.CloudProvider

	// These are new for each spec.
	ctx       context.Context
	clock     *impatientClock
	recorder  *coretest.EventRecorder
	coreState *state.Cluster
)

// longVariant leaves a spec to "make conformance".
var longVariant = Label("variants")

func TestIntegration(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(30 * time.Second)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	RunSpecs(t, "Integration")
}

var _ = BeforeSuite(func(ctx context.Context) {
	log.SetLogger(GinkgoLogr)
	paths, err := tools.Ensure(ctx, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	env := &envtest.Environment{
		CRDs:                     crds(),
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: 3 * time.Minute,
		ControlPlaneStopTimeout:  time.Minute,
	}
	env.CRDInstallOptions.MaxTime = time.Minute
	env.ControlPlane.Etcd = &envtest.Etcd{Path: paths.Etcd}
	env.ControlPlane.GetAPIServer().Path = paths.KubeAPIServer
	env.ControlPlane.GetAPIServer().Configure().Set("bind-address", "127.0.0.1").
		Append("disable-admission-plugins", "TaintNodesByCondition")
	config, err = env.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(env.Stop)
	config.QPS = -1
	kube = lo.Must(client.NewWithWatch(config, client.Options{}))
	catalog := lo.Must(kwok.ConstructInstanceTypes(kwokoptions.ToContext(ctx, &kwokoptions.Options{})))
	cloudProvider = kwok.NewCloudProvider(ctx, kube, catalog)
})

var _ = BeforeEach(func() {
	var cancel context.CancelFunc
	ctx, cancel = context.WithCancel(coreoptions.ToContext(context.Background(), coretest.Options(coretest.OptionsFields{
		FeatureGates: coretest.FeatureGates{StaticCapacity: new(true)},
		// Those controllers register their metrics anew each time they are built.
		DisableClusterStateObservability: new(true),
	})))
	clock = &impatientClock{FakeClock: clocktesting.NewFakeClock(Now)}
	recorder = coretest.NewEventRecorder()
	coreState = state.NewCluster(clock, kube, cloudProvider)
	DeferCleanup(func(ctx context.Context) {
		cancel()
		Expect(Wipe(ctx, kube)).To(Succeed())
	})
})

// switchOn sets one of core's feature gates by name, or skips the spec if this core lacks it.
func switchOn(gate string) {
	field := reflect.ValueOf(&coreoptions.FromContext(ctx).FeatureGates).Elem().FieldByName(gate)
	if !field.IsValid() {
		SkipOn(adapter.Minor, gate)
	}
	field.SetBool(true)
}

var _ = ReportAfterSuite("What this core lacks", ReportLacks)

// crds lets the API server answer the look-up that core makes of its cache's index.
func crds() []*apiextensionsv1.CustomResourceDefinition {
	all := slices.Concat(kwokapis.CRDs, coreapis.CRDs, owncrds.All())
	for _, crd := range all {
		if crd.Spec.Names.Kind == "NodeClaim" {
			crd.Spec.Versions[0].SelectableFields = []apiextensionsv1.SelectableField{{JSONPath: ".status.providerID"}}
		}
	}
	return all
}

// impatientClock skips core's wait before it validates a command.
type impatientClock struct {
	*clocktesting.FakeClock
	waits []time.Duration
	// duringValidation runs once, in the next wait.
	duringValidation func()
}

func (c *impatientClock) After(wait time.Duration) <-chan time.Time {
	c.waits = append(c.waits, wait)
	if c.duringValidation != nil {
		c.duringValidation()
		c.duringValidation = nil
	}
	elapsed := c.FakeClock.After(wait)
	c.Step(wait)
	return elapsed
}

func sourceOn(cache client.Reader) fetch.Source {
	return fetch.Source{Cache: cache, Clock: clock, NodeClasses: wiring.NodeClasses(cloudProvider), Marked: observe.NewMemory(coreState, clock).Marked}
}

// engineOn starts an engine that has just read the stored records.
func engineOn(source fetch.Source) *engine.Engine {
	e := engine.New(engine.Config{Source: source, Live: kube, KeepRemovals: time.Hour, Core: observe.NewMemory(coreState, clock)})
	go e.Run(ctx)
	return e
}

// staticOn returns a static controller with an engine of its own.
func staticOn(source fetch.Source, live client.Client) *static.Controller {
	e := engineOn(source)
	return static.NewController(source, e, records.NewWriter(e, live, live, nil, clock), live, live, recorder)
}
