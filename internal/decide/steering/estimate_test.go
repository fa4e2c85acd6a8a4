package steering_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide/steering"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("An estimate without core's scheduler", func() {
	machine := func(name string, options ...MachineOption) *Machine { return NewMachine("pool", name, options...) }
	using := func(cpus ...string) MachineOption {
		return func(m *Machine) {
			for _, amount := range cpus {
				Running(Pod(OnCompletion, CPU(amount)))(m)
			}
		}
	}

	DescribeTable("of whether the first node's pods fit on the others, but for the last",
		func(fits bool, machines ...*Machine) {
			inv := ClusterOf(Pool("pool"), append(machines, machine("shunned"))...).Inventory()
			Expect(steering.NewEstimator(inv).Fits(inv.Nodes[:1], inv.Nodes[len(machines):])).To(Equal(fits))
		},
		Entry("with room", true, machine("a", using("1", "1")), machine("b", using("1500m"))),
		Entry("with room for each but not for both", false, machine("a", using("2", "1")), machine("b", using("1500m"))),
		Entry("only if the largest is placed first", true, machine("a", using("1", "2")), machine("b", using("1500m")), machine("c", using("2500m"))),
		Entry("against a selector", false, machine("a", Running(Pod(Selecting("gpu", "yes")))), machine("b")),
		Entry("on nodes that take no pods", false, machine("a", using("1")),
			machine("b", NotReady), machine("c", Deleting), machine("d", Tainted(inventory.Closed, time.Minute)), machine("e", Unregistered)),
	)

	It("does not depend on the order in which nodes are listed", func() {
		a, b, c := machine("a", using("2", "1500m", "1500m")), machine("b", using("900m")), machine("c", using("1900m"))
		fits := func(machines ...*Machine) bool {
			inv := ClusterOf(Pool("pool"), machines...).Inventory()
			return steering.NewEstimator(inv).Fits(inv.Nodes[:1], nil)
		}
		Expect(fits(a, b, c)).To(Equal(fits(a, c, b)))
	})

	DescribeTable("beside a pending pod", func(fits, suffices bool, options ...PodOption) {
		inv := ClusterOf(Pool("pool"), machine("a", using("2")), machine("b")).Inventory()
		inv.Pending = append(inv.Pending, inventory.AsPending(Pod(append(options, CPU("3"))...)))
		estimator := steering.NewEstimator(inv)
		Expect([]bool{estimator.Fits(inv.Nodes[:1], nil), estimator.Suffices(inv.Nodes[:1])}).To(HaveExactElements(fits, suffices))
	},
		Entry("gives that the room first", false, true),
		Entry("leaves one that may never be placed to the simulation", true, false, Beside("db", corev1.LabelHostname)),
	)

	DescribeTable("of whether a pending pod is homeless",
		func(homeless bool, age time.Duration, pod *corev1.Pod, machines ...*Machine) {
			pod.CreationTimestamp = metav1.NewTime(Now.Add(-age))
			Expect(steering.EstimateHomeless(ClusterOf(Pool("pool"), machines...).Inventory(), []*corev1.Pod{pod})).To(HaveLen(lo.Ternary(homeless, 1, 0)))
		},
		Entry("when nothing is launched for it", true, time.Minute, Pod(CPU("2")), machine("a", using("3"))),
		Entry("before Karpenter has had its turn", false, 10*time.Second, Pod(CPU("2")), machine("a", using("3"))),
		Entry("while a node boots", false, time.Minute, Pod(CPU("2")), machine("a", Unregistered)),
		Entry("when it outlasts any boot", true, 6*time.Minute, Pod(CPU("2")), machine("a", Unregistered)),
		Entry("when an open node has room", false, time.Minute, Pod(CPU("2")), machine("a")),
		Entry("when it follows other pods, despite that room", true, time.Minute, Pod(Beside("db", corev1.LabelHostname)), machine("a")),
	)
})
