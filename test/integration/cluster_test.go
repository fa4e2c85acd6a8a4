package integration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/awslabs/operatorpkg/controller"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// create stores the objects with their status, which the API server drops on creation.
//
// The API server also sets their age, in whole seconds, and of two equal nodes the newer goes first, and then the first
// by name. So NodeClaims are stored from the last name to the first, which gives one order wherever a second ends.
func create(objects ...client.Object) {
	GinkgoHelper()
	claims, others := lo.FilterReject(objects, func(object client.Object, _ int) bool {
		_, isClaim := object.(*v1.NodeClaim)
		return isClaim
	})
	slices.SortFunc(claims, func(a, b client.Object) int { return cmp.Compare(b.GetName(), a.GetName()) })
	var group errgroup.Group
	group.SetLimit(8)
	group.Go(func() error {
		return errors.Join(lo.Map(claims, func(claim client.Object, _ int) error { return store(claim) })...)
	})
	for _, object := range others {
		group.Go(func() error { return store(object) })
	}
	Expect(group.Wait()).To(Succeed())
}

func store(object client.Object) error {
	wanted := object.DeepCopyObject().(client.Object)
	object.SetUID("")
	if err := kube.Create(ctx, object); err != nil {
		return err
	}
	switch object := object.(type) {
	case *v1.NodePool:
		object.StatusConditions().SetTrue(v1.ConditionTypeValidationSucceeded)
		object.StatusConditions().SetTrue(v1.ConditionTypeNodeClassReady)
	case *v1.NodeClaim:
		object.Status = wanted.(*v1.NodeClaim).Status
	case *policyv1.PodDisruptionBudget:
		object.Status = wanted.(*policyv1.PodDisruptionBudget).Status
	case *corev1.Pod:
		qos := object.Status.QOSClass
		object.Status = wanted.(*corev1.Pod).Status
		object.Status.QOSClass = qos
	default:
		return nil
	}
	return kube.Status().Update(ctx, object)
}

// join creates machines.
func join(machines ...*Machine) {
	GinkgoHelper()
	var objects []client.Object
	for _, m := range machines {
		objects = append(objects, m.Claim)
		if m.Node != nil {
			objects = append(objects, m.Node)
		}
		for _, pod := range m.Pods {
			objects = append(objects, pod)
		}
	}
	create(objects...)
}

func patch(object client.Object, format string, args ...any) {
	GinkgoHelper()
	Expect(kube.Patch(ctx, object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))).To(Succeed())
}

func annotate(object client.Object, key, value string) {
	GinkgoHelper()
	patch(object, `{"metadata":{"annotations":{%q:%q}}}`, key, value)
}

func unannotate(object client.Object, key string) {
	GinkgoHelper()
	patch(object, `{"metadata":{"annotations":{%q:null}}}`, key)
}

func scale(pool *v1.NodePool, replicas int) {
	GinkgoHelper()
	patch(pool, `{"spec":{"replicas":%d}}`, replicas)
}

func claims() []v1.NodeClaim {
	GinkgoHelper()
	list := &v1.NodeClaimList{}
	Expect(kube.List(ctx, list)).To(Succeed())
	return list.Items
}

// deleted names the NodeClaims that have been deleted. Their finalizer keeps them around.
func deleted() []string {
	GinkgoHelper()
	return lo.FilterMap(claims(), func(c v1.NodeClaim, _ int) (string, bool) { return c.Name, !c.DeletionTimestamp.IsZero() })
}

// published returns the events of one reason as "Kind/name: message".
func published(reason string) []string {
	return lo.FilterMap(recorder.Events(), func(e events.Event, _ int) (string, bool) {
		kind := lo.Must(kube.GroupVersionKindFor(e.InvolvedObject)).Kind
		return fmt.Sprintf("%s/%s: %s", kind, e.InvolvedObject.(client.Object).GetName(), e.Message), e.Reason == reason
	})
}

func indexPods(informers cache.Cache) {
	GinkgoHelper()
	Expect(informers.IndexField(ctx, &corev1.Pod{}, "spec.nodeName", func(o client.Object) []string {
		return []string{o.(*corev1.Pod).Spec.NodeName}
	})).To(Succeed())
}

// frozenCache returns a real informer cache that has seen everything so far and will see nothing more.
func frozenCache(more ...client.Object) client.Reader {
	GinkgoHelper()
	informers := lo.Must(cache.New(config, cache.Options{}))
	indexPods(informers)
	for _, kind := range append(more, &v1.NodePool{}, &v1.NodeClaim{}, &corev1.Node{}, &policyv1.PodDisruptionBudget{}, &appsv1.DaemonSet{}) {
		Expect(informers.GetInformer(ctx, kind)).Error().NotTo(HaveOccurred())
	}
	running, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- informers.Start(running) }()
	Expect(informers.WaitForCacheSync(ctx)).To(BeTrue())
	stop()
	Expect(<-stopped).To(Succeed())
	return informers
}

func newManager() manager.Manager {
	GinkgoHelper()
	base := ctx
	m := lo.Must(manager.New(config, manager.Options{
		Metrics:     server.Options{BindAddress: "0"},
		Controller:  ctrlconfig.Controller{SkipNameValidation: new(true)},
		BaseContext: func() context.Context { return context.WithoutCancel(base) },
	}))
	indexPods(m.GetCache())
	return m
}

// run lets controllers follow their watches until the spec ends.
func run(m manager.Manager, controllers ...controller.Controller) {
	GinkgoHelper()
	for _, c := range controllers {
		Expect(c.Register(ctx, m)).To(Succeed())
	}
	running, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- m.Start(running) }()
	DeferCleanup(func() {
		stop()
		Expect(<-stopped).To(Succeed())
	})
}
