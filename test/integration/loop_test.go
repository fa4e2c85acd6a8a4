package integration

import (
	"context"
	goruntime "runtime"
	"slices"
	"sync"
	"time"
	"weak"

	opcontroller "github.com/awslabs/operatorpkg/controller"
	opstatus "github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/test/expectations"

	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("The disruption loop", func() {
	It("tries consolidation again as soon as the only pool is Ready", func() {
		pool := Pool("pool")
		create(pool)
		join(NewMachine("pool", "a", Busy, Consolidatable), NewMachine("pool", "roomy", Busy))
		setReady := func(status metav1.ConditionStatus) {
			editStatus(pool, func(pool *v1.NodePool) {
				pool.StatusConditions().Set(opstatus.Condition{Type: v1.ConditionTypeNodeClassReady, Status: status, Reason: "Edited"})
			})
		}
		setReady(metav1.ConditionUnknown)
		r := extended()
		Expect(r.chosen()).To(BeEmpty())
		run(newManager(), lo.Filter(r.controllers, func(c opcontroller.Controller, _ int) bool { return named("scaledown.wake")(c) })...)
		// Repeated, since the first change may come before the watch.
		Eventually(func() []string {
			setReady(metav1.ConditionUnknown)
			setReady(metav1.ConditionTrue)
			clock.Step(time.Millisecond)
			return r.chosen()
		}).Should(ConsistOf("a"))
	})

	It("goes on when something else begins to remove a candidate", func() {
		create(Pool("pool", ByRack, ConsolidateAfter("Never")))
		taken := Alike(2, "pool", "taken", Rack("taken"), Drifted, Busy, Priority(1))
		join(slices.Concat(Alike(2, "pool", "huge", Rack("huge"), Drifted, CPUs(8), using("7"), Priority(2)), taken, Alike(1, "pool", "last", Drifted))...)
		r := extendedOn(onSimulation(func() { coreState.MarkForDeletion(taken[0].Claim.Status.ProviderID) }))
		Expect(r.chosen()).To(ConsistOf("last0"))
	})

	It("deletes a node while another's group waits for the API server", func() {
		create(Pool("pool", ByRack))
		join(member("a"), member("b"))
		committing, proceed := make(chan bool, 10), make(chan bool)
		r := extendedOn(onRecord(func(*v1alpha1.NodeRemoval) error {
			committing <- true
			<-proceed
			return nil
		}))
		group := r.disrupt()
		join(NewMachine("pool", "single", Consolidatable))
		single := r.synced().disrupt()
		var executing sync.WaitGroup
		defer executing.Wait()
		defer close(proceed)
		executing.Go(func() { defer GinkgoRecover(); r.execute(group) })
		Eventually(committing).Should(Receive())
		executing.Go(func() { defer GinkgoRecover(); r.execute(single) })
		Eventually(deleted).Should(ConsistOf("single"))
	})

	It("counts a removal when it is made, and not each attempt", func() {
		create(Pool("counted", ConsolidateAfter("Never")))
		join(NewMachine("counted", "a", Drifted, Busy))
		r := extended()
		commands := r.disrupt()
		r.lose(launched()[0])
		r.execute(commands)
		commands = r.synced().disrupt()
		initializeLaunched()
		r.execute(commands)
		Expect(deleted()).To(ConsistOf("a"))
		count, _ := expectations.FindMetricWithLabelValues("karpenter_scaledown_removals_total", map[string]string{"nodepool": "counted"})
		Expect(count.GetCounter().GetValue()).To(BeEquivalentTo(1))
	})

	It("keeps none of the cluster's pods in memory while a group's command is under way", func() {
		create(Pool("pool", ByRack))
		join(member("a"), member("b"), anchor(Busy))
		var lists []weak.Pointer[corev1.Pod]
		r := extendedOn(interceptor.NewClient(kube, interceptor.Funcs{
			List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
				err := c.List(ctx, list, opts...)
				if pods, ok := list.(*corev1.PodList); ok && (&client.ListOptions{}).ApplyOptions(opts).FieldSelector == nil {
					lists = append(lists, weak.Make(&pods.Items[0]))
				}
				return err
			},
		}))
		Expect(r.chosen()).To(ConsistOf("a", "b"))
		goruntime.GC()
		Expect(lo.Map(lists, func(list weak.Pointer[corev1.Pod], _ int) bool { return list.Value() != nil })).To(HaveEach(BeFalse()))
		goruntime.KeepAlive(r)
	})
})
