package integration

import (
	"context"
	"slices"

	"github.com/awslabs/operatorpkg/controller"
	"github.com/awslabs/operatorpkg/singleton"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	core "sigs.k8s.io/karpenter/pkg/controllers"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/controllers/state/informer"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/core/adapter"
	"github.com/karpenter-scaledown/scaledown/internal/core/wiring"
	"github.com/karpenter-scaledown/scaledown/internal/engine"
	"github.com/karpenter-scaledown/scaledown/internal/options"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

type controllerList = []controller.Controller

func coreControllers(c client.Client, r events.Recorder) controllerList {
	return build(core.NewControllers, nil, clock, c, r, coreState)
}

// wire attaches the extension to core's controllers, after a spec has had its way with them.
func wire(flags options.Options, c client.Client, change func(controllerList) controllerList) (controllerList, error) {
	return wiring.Controllers(ctx, wiring.Host{
		Options: flags, Clock: clock, Client: c, Live: c, Recorder: recorder, OwnRecorder: delivering{recorder}, CloudProvider: cloudProvider, Cluster: coreState,
		Core: func(c client.Client, r events.Recorder) controllerList { return change(coreControllers(c, r)) },
	})
}

func newCoreState() *state.Cluster {
	return lo.Must(adapter.NewCluster(ctx, clock, kube, cloudProvider))
}

// rig is a Karpenter that has just started and does only what it is told.
type rig struct{ controllers controllerList }

func stock() rig { return stockOn(kube) }

func stockOn(c client.Client) rig {
	coreState = newCoreState()
	return rig{coreControllers(c, recorder)}.synced()
}

func extended(changes ...func(*options.Options)) rig { return extendedOn(kube, changes...) }

func extendedOn(c client.Client, changes ...func(*options.Options)) rig {
	GinkgoHelper()
	flags := options.Defaults()
	for _, change := range changes {
		change(&flags)
	}
	coreState = newCoreState()
	controllers, err := wire(flags, c, slices.Clone)
	Expect(err).NotTo(HaveOccurred())
	showToPlugin(controllers)
	return withEngine(controllers).synced()
}

// withEngine runs the engine, which does nothing until one of the controllers asks it.
func withEngine(controllers controllerList) rig {
	r := rig{controllers}
	go part[*engine.Engine](r).Run(ctx)
	return r
}

func honoringAutoscaler(o *options.Options) { o.HonorClusterAutoscalerAnnotations = true }

func cappedAt(nodes int) func(*options.Options) {
	return func(o *options.Options) { o.MaxScaleDownParallelism = nodes }
}

// queue is core's disruption queue, whose type differs between stock and the extension.
type queue interface {
	controller.Controller
	reconcile.ObjectReconciler[*v1.NodeClaim]
	GetCommands() []*coredisruption.Command
}

// part returns the rig's controller of one type.
func part[T controller.Controller](r rig) T {
	GinkgoHelper()
	found, ok := lo.Find(r.controllers, func(c controller.Controller) bool { _, is := c.(T); return is })
	Expect(ok).To(BeTrue())
	return found.(T)
}

// synced brings core's state up to date with the API server.
func (r rig) synced() rig {
	GinkgoHelper()
	feed := func(reconciler reconcile.Reconciler, object client.Object) {
		_, err := reconciler.Reconcile(ctx, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object)})
		// Core records a NodeClaim whose pool has been deleted, and then fails to add its price to that pool's.
		Expect(client.IgnoreNotFound(err)).To(Succeed())
	}
	for _, claim := range claims() {
		feed(part[*informer.NodeClaimController](r), &claim)
	}
	for _, node := range nodes() {
		feed(part[*informer.NodeController](r), &node)
	}
	return r
}

// loop returns the disruption controller, whose type differs between stock and the extension.
func (r rig) loop() singleton.Reconciler {
	GinkgoHelper()
	found, ok := lo.Find(r.controllers, named("disruption"))
	Expect(ok).To(BeTrue())
	return found.(singleton.Reconciler)
}

func named(name string) func(controller.Controller) bool {
	return func(c controller.Controller) bool {
		withName, ok := c.(interface{ Name() string })
		return ok && withName.Name() == name
	}
}

// disrupt runs core's loop once, and returns the commands that it has started.
func (r rig) disrupt() []*coredisruption.Command {
	GinkgoHelper()
	before := part[queue](r).GetCommands()
	Expect(r.loop().Reconcile(ctx)).Error().NotTo(HaveOccurred())
	return lo.Without(part[queue](r).GetCommands(), before...)
}

// chosen runs core's loop once, and names the NodeClaims that it has begun to remove.
func (r rig) chosen() []string {
	GinkgoHelper()
	return lo.FlatMap(r.disrupt(), func(c *coredisruption.Command, _ int) []string { return c.SourceNodeNames() })
}

func nodes() []corev1.Node {
	GinkgoHelper()
	list := &corev1.NodeList{}
	Expect(kube.List(ctx, list)).To(Succeed())
	return list.Items
}

func fresh[T client.Object](object T) T {
	GinkgoHelper()
	stored := lo.Must(kube.Scheme().New(lo.Must(kube.GroupVersionKindFor(object)))).(T)
	Expect(kube.Get(ctx, client.ObjectKeyFromObject(object), stored)).To(Succeed())
	return stored
}

func finish(pod *corev1.Pod) {
	GinkgoHelper()
	pod = fresh(pod)
	pod.Status.Phase = corev1.PodSucceeded
	Expect(kube.Status().Update(ctx, pod)).To(Succeed())
}

// bind starts one more pod on a machine that has joined.
func bind(m *Machine, pod *corev1.Pod) {
	GinkgoHelper()
	Running(pod)(m)
	create(m.Pods[len(m.Pods)-1])
}

// delivering keeps delivered events with the published ones.
type delivering struct{ events.Recorder }

func (d delivering) Deliver(_ context.Context, e events.Event) error {
	d.Publish(e)
	return nil
}
