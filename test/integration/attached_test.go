package integration

import (
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/awslabs/operatorpkg/singleton"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/controllers"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// attached builds the controllers as a provider does. The spec's own client stands in for the cache, so that the
// requests that are reported, and fail if the report does, are those that the extension sends past it.
func attached(report func(*url.URL) error) (rig, events.Recorder) {
	watched := rest.CopyConfig(config)
	watched.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripFunc(func(request *http.Request) (*http.Response, error) {
			if err := report(request.URL); err != nil {
				return nil, err
			}
			return next.RoundTrip(request)
		})
	})
	m := lo.Must(manager.New(watched, manager.Options{Metrics: server.Options{BindAddress: "0"}}))
	cores := events.NewRecorder(m.GetEventRecorderFor(operator.AppName)) //nolint:staticcheck // As core's operator makes it.
	run(m)
	coreState = newCoreState()
	return withEngine(build(controllers.NewControllers, m, clock, kube, cores, coreState)), cores
}

var _ = Describe("As a provider attaches it, the extension", func() {
	It("shrinks a large busy pool by paged lists, and reads the pods of only some of its nodes", func() {
		create(Pool("pool", Replicas(109)))
		join(Alike(110, "pool", "n", Busy)...)
		var mu sync.Mutex
		lists := map[string][]url.Values{}
		r, _ := attached(func(address *url.URL) error {
			mu.Lock()
			defer mu.Unlock()
			lists[path.Base(address.Path)] = append(lists[path.Base(address.Path)], address.Query())
			return nil
		})
		r.reconcile("static.deprovisioning")
		Expect(deleted()).To(HaveLen(1))
		mu.Lock()
		defer mu.Unlock()
		Expect(slices.Concat(lists["pods"], lists["nodes"], lists["nodeclaims"])).To(HaveEach(HaveKey("limit")))
		Expect(lists["pods"]).To(HaveEach(HaveKeyWithValue("fieldSelector", ConsistOf(HavePrefix("spec.nodeName=")))))
		Expect(len(lists["pods"])).To(BeNumerically("<", 60))
	})

	It("closes a node at once, but starts no deadline until its job has been told", func() {
		create(Pool("pool", Replicas(0), Key(apis.MaxCompletionWaitAnnotationKey, "1h")))
		join(NewMachine("pool", "a", Working))
		var eventsGetThrough atomic.Bool
		r, _ := attached(func(address *url.URL) error {
			return lo.Ternary(path.Base(address.Path) == "events" && !eventsGetThrough.Load(), errors.New("lost"), nil)
		})
		completion, _ := lo.Find(r.synced().controllers, named("scaledown.completion"))
		Expect(completion.(singleton.Reconciler).Reconcile(ctx)).Error().To(MatchError(ContainSubstring("telling pod default/a-0")))
		Expect(closed()).To(ConsistOf("a"))
		eventsGetThrough.Store(true)
		r.after(2 * time.Hour)
		Expect(deleted()).To(BeEmpty())
		told := &corev1.EventList{}
		Expect(kube.List(ctx, told)).To(Succeed())
		Expect(told.Items).To(ContainElement(HaveField("Message", ContainSubstring("until 2030-01-01T15:00:00Z"))))
		r.after(time.Hour)
		Expect(deleted()).To(ConsistOf("a"))
	})

	It("gets its events to a node whose allowance core's events have used up", func() {
		m := NewMachine("pool", "a", Working)
		create(Pool("pool", Replicas(0)))
		join(m)
		r, cores := attached(func(*url.URL) error { return nil })
		reasons := func() []string {
			list := &corev1.EventList{}
			Expect(kube.List(ctx, list, client.MatchingFields{"involvedObject.uid": string(m.Node.UID)})).To(Succeed())
			return lo.Map(list.Items, func(e corev1.Event, _ int) string { return e.Reason })
		}
		for range 30 {
			cores.Publish(events.Event{InvolvedObject: m.Node, Type: corev1.EventTypeNormal, Reason: events.DisruptionBlocked, Message: "again"})
		}
		r.settle()
		Eventually(reasons).Should(ContainElements(events.DisruptionBlocked, apis.EventAwaitingCompletion))
	})
})
