package integration

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// countingPodLists returns a client of the real API server that counts its lists of whole pods.
func countingPodLists(count *int) client.WithWatch {
	return interceptor.NewClient(kube, interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			if _, pods := list.(*corev1.PodList); pods {
				*count++
			}
			return c.List(ctx, list, opts...)
		},
	})
}

var _ = Describe("A disruption pass", func() {
	It("reads no pod where no method can have a candidate, and keeps core's events alive", func() {
		create(Pool("gpu", Replicas(1)))
		join(NewMachine("gpu", "a", Running(Pod(Protected))))
		var lists int
		r := extendedOn(countingPodLists(&lists))
		r.disrupt()
		lists = 0
		recorder.Reset()
		Expect(r.disrupt()).To(BeEmpty())
		Expect(lists).To(BeZero())

		clock.Step(3 * time.Minute)
		r.disrupt()
		Expect(published(events.DisruptionBlocked)).To(ContainElement(HavePrefix("Node/a: ")))
	})

	It("builds no candidates for a dynamic pool that has not changed, and takes up each change", func() {
		a, b := NewMachine("pool", "a", Consolidatable, using("3")), NewMachine("pool", "b", Consolidatable, using("3"))
		create(Pool("pool"))
		join(a, b)
		var lists int
		r := extendedOn(countingPodLists(&lists))
		r.disrupt()
		lists = 0
		Expect(r.disrupt()).To(BeEmpty())
		Expect(lists).To(Equal(1), "the inventory's")

		finish(a.Pods[0])
		Expect(r.chosen()).To(ConsistOf("a"))
	})

	It("takes up drift in each pass from the moment that a node has drifted", func() {
		pool, a := Pool("gpu", Replicas(1), Budget("0")), NewMachine("gpu", "a")
		create(pool)
		join(a)
		r := extended()
		r.disrupt()
		a.Claim.StatusConditions().SetTrue(v1.ConditionTypeDrifted)
		Expect(kube.Status().Update(ctx, a.Claim)).To(Succeed())
		Expect(r.synced().chosen()).To(BeEmpty())
		patch(pool, `{"spec":{"disruption":{"budgets":[{"nodes":"1"}]}}}`)
		Expect(r.chosen()).To(ConsistOf("a"))
	})
})

var _ = Describe("A verified list", func() {
	var (
		a      *Machine
		reader client.Reader
		lists  int
	)
	BeforeEach(func() {
		a, lists = NewMachine("gpu", "a", Busy, Busy), 0
		join(a)
		reader = fetch.Verified(frozenCache(), countingPodLists(&lists))
	})

	DescribeTable("is what the API server has", func(wholeLists int, change func()) {
		change()
		got, want := &corev1.PodList{}, &corev1.PodList{}
		Expect(reader.List(ctx, got)).To(Succeed())
		Expect(kube.List(ctx, want)).To(Succeed())
		Expect(got.Items).To(HaveLen(len(want.Items)))
		for i := range want.Items {
			Expect(got.Items[i].ObjectMeta).To(Equal(want.Items[i].ObjectMeta))
			Expect(got.Items[i].Status).To(Equal(want.Items[i].Status))
		}
		Expect(lists).To(Equal(wholeLists))
	},
		Entry("from the cache while that is up to date", 0, func() {}),
		Entry("after a deletion", 0, func() { Expect(kube.Delete(ctx, a.Pods[0], client.GracePeriodSeconds(0))).To(Succeed()) }),
		Entry("after a change of status", 1, func() { finish(a.Pods[0]) }),
		Entry("after a creation", 1, func() { bind(a, Pod()) }),
	)
})

var _ = It("A paged list has the objects of every page", func() {
	create(lo.Times(501, func(i int) client.Object {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i)}}
	})...)
	DeferCleanup(func() { Expect(kube.DeleteAllOf(ctx, &corev1.Node{})).To(Succeed()) })
	names := &metav1.PartialObjectMetadataList{}
	names.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NodeList"))
	for _, list := range []client.ObjectList{&corev1.NodeList{}, names} {
		Expect(fetch.Paged(kube).List(ctx, list)).To(Succeed())
		Expect(list).To(HaveField("Items", HaveLen(501)))
	}
})
