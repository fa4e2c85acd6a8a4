package integration

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// countingSimulations counts by the list of DaemonSets, which each of core's schedulers begins with.
func countingSimulations(count *int) client.WithWatch {
	return interceptor.NewClient(kube, interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			if _, daemons := list.(*appsv1.DaemonSetList); daemons && len(opts) == 0 {
				*count++
			}
			return c.List(ctx, list, opts...)
		},
	})
}

var _ = Describe("Steering", func() {
	DescribeTable("does not tie the next job to the zone of a scratch volume", func(options ...PodOption) {
		create(Pool("pool", Require(corev1.LabelTopologyZone, ZoneA, ZoneB, ZoneC)))
		for _, zone := range []string{ZoneA, ZoneB, ZoneC} {
			volume := Volume(zone+"-0-scratch", corev1.LabelTopologyZone, zone)
			create(volume, VolumeClaim(volume))
			join(NewMachine("pool", zone, Zone(zone), Running(Pod(append(options, OnCompletion, MountingEphemeral("scratch"))...))))
		}
		extended().complete()
		Expect(tainted(inventory.Steered)).To(HaveLen(2))
	}, Entry("by the estimate"), Entry("by core's scheduler", Beside("", corev1.LabelOSStable), App("")))

	It("asks core's scheduler only where an estimate does not suffice, and not twice about the same cluster", func() {
		onPort := func(pod *corev1.Pod) {
			pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
		}
		a, b := NewMachine("pool", "a", Running(Pod(OnCompletion, onPort))), NewMachine("pool", "b", Running(Pod(OnCompletion, onPort)), Working)
		create(Pool("pool"))
		join(a, b)
		var simulations int
		r := extendedOn(countingSimulations(&simulations))
		r.complete()
		Expect(tainted(inventory.Steered)).To(BeEmpty())
		Expect(simulations).NotTo(BeZero())
		simulations = 0
		r.complete()
		Expect(simulations).To(BeZero())

		finish(a.Pods[0])
		bind(a, Pod(OnCompletion))
		r.complete()
		Expect(tainted(inventory.Steered)).To(ConsistOf("a"))
		Expect(simulations).To(BeZero())
	})

	It("asks core's scheduler where a CapacityBuffer holds room", func() {
		create(Pool("pool"))
		join(NewMachine("pool", "a", Working), NewMachine("pool", "b", Working, Working))
		var simulations int
		r := extendedOn(countingSimulations(&simulations))
		coreState.UpdateBufferPodCounts(map[string]int{"kwok://b": 1})
		r.complete()
		Expect(simulations).NotTo(BeZero())
	})

	It("leaves a node open when its last job ends just after the pool has had to reopen another", func() {
		big := Running(Pod(OnCompletion, CPU("3")))
		a, b := NewMachine("pool", "a", big, Tainted(inventory.Steered, 0)), NewMachine("pool", "b", big, Working)
		create(Pool("pool"))
		join(a, b)
		r := extended()
		for range 2 {
			clock.Step(21 * time.Second)
			r.reconcile("scaledown.completion")
		}
		finish(b.Pods[0])
		finish(b.Pods[1])
		clock.Step(2 * time.Second)
		r.reconcile("scaledown.completion")
		Expect(tainted(inventory.Steered)).To(BeEmpty())
	})

	It("counts the room of a node that no pool manages", func() {
		create(Pool("pool"), NewMachine("", "fixed", func(m *Machine) { m.Node.Labels = nil }).Node)
		join(NewMachine("pool", "a", Working))
		extended().complete()
		Expect(tainted(inventory.Steered)).To(ConsistOf("a"))
	})

	It("takes a node at once when its last job ends, unless the pool has no other or needs it for a floor", func() {
		half := Running(Pod(OnCompletion, CPU("1500m")))
		pool, nodes := Pool("pool", Key(apis.MinNodesAnnotationKey, "2")), Alike(3, "pool", "n", half)
		create(pool)
		join(nodes...)
		r := extended()
		end := func(m *Machine) []string {
			r.reconcile("scaledown.completion")
			finish(m.Pods[0])
			clock.Step(2 * time.Second)
			r.reconcile("scaledown.completion")
			return tainted(inventory.Steered)
		}
		Expect(end(nodes[0])).To(ConsistOf("n0"))
		Expect(end(nodes[1])).To(ConsistOf("n0"))
		clock.Step(time.Minute)
		unannotate(pool, apis.MinNodesAnnotationKey)
		Expect(end(nodes[2])).To(ConsistOf("n0"))
	})

	DescribeTable("counts towards core's wait before an empty node goes", func(wait time.Duration, steered MachineOption, pending ...client.Object) {
		create(append(pending, Pool("pool"))...)
		join(NewMachine("pool", "a", Consolidatable, steered))
		Expect(extended().chosen()).To(ConsistOf("a"))
		Expect(clock.waits).To(HaveExactElements(lo.Compact([]time.Duration{wait})))
	},
		Entry("not for an open node", 15*time.Second, Tainted(inventory.Open, 0)),
		Entry("in part", 5*time.Second, Tainted(inventory.Steered, 10*time.Second)),
		Entry("in full", time.Duration(0), Tainted(inventory.Steered, time.Minute)),
		Entry("not while a pending pod could use the node", 15*time.Second, Tainted(inventory.Steered, time.Minute), Pod(Named("next"), Unschedulable)),
	)
})
