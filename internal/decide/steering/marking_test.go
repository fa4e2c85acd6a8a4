package steering_test

import (
	"cmp"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	"pgregory.net/rapid"

	"github.com/karpenter-scaledown/scaledown/internal/decide/steering"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("Through any changes of its wait, its DaemonSets and its pending pods, a closed node", func() {
	It("gets no deadline early, keeps a user's cordon, needs one write for each change, and opens clean", func() {
		Property(func(t *rapid.T, g Gomega) {
			m, cordoned := node("a", Working), rapid.Bool().Draw(t, "cordoned")
			m.Node.Spec.Unschedulable = cordoned
			closer, nodePool := steering.Closer{Now: Now}, pool()
			entry := func() *inventory.Node {
				return inventory.Build(CoreContext(), ClusterOf(nodePool, m).Objects(), inventory.Settings{}, closer.Now).Nodes[0]
			}
			mark := func(cause steering.Cause, reopened bool) {
				m.Node = cmp.Or(closer.Mark(entry(), cause, reopened).Apply(entry()), m.Node)
				g.Expect(closer.Mark(entry(), cause, reopened).Apply(entry())).To(BeNil(), "a second write")
			}
			// The model: a wait counts from when it was last set or shortened, unless its deadline had passed.
			var wait, from time.Duration
			for range rapid.IntRange(1, 8).Draw(t, "steps") {
				closer.Now = closer.Now.Add(time.Duration(rapid.IntRange(0, 40).Draw(t, "minutes")) * time.Minute)
				next, elapsed := rapid.SampledFrom([]time.Duration{0, time.Hour, 2 * time.Hour}).Draw(t, "wait"), closer.Now.Sub(Now)
				switch {
				case wait == 0 || next < wait && elapsed < from+wait:
					from = elapsed
				case next < wait:
					from += wait - next
				}
				wait = next
				Key(apis.MaxCompletionWaitAnnotationKey, lo.Ternary(wait == 0, "Never", wait.String()))(nodePool)
				g.Expect(entry().Overdue && (wait == 0 || elapsed < from+wait)).To(BeFalse(), "overdue before the record")
				closer.DaemonSets = lo.Ternary(rapid.Bool().Draw(t, "agent"), []appsv1.DaemonSet{*DaemonSet("agent")}, nil)
				reopened := rapid.Bool().Draw(t, "reopened")
				mark(steering.Drifted, reopened)
				g.Expect(entry().TaintMode).To(Equal(inventory.Closed))
				g.Expect(entry().Deadline).To(BeTemporally("==", lo.Ternary(wait == 0, time.Time{}, Now.Add(from+wait))))
				g.Expect(m.Node.Spec.Unschedulable).To(Equal(cordoned || len(closer.DaemonSets) > 0 && !reopened))
			}
			mark(steering.None, false)
			g.Expect(m.Node.Spec).To(And(HaveField("Unschedulable", cordoned), HaveField("Taints", BeEmpty())))
			g.Expect(m.Node.Annotations).To(BeEmpty())
		})
	})
})
