package replace

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/fixture/seen"
)

var _ = Describe("A replacement", func() {
	everything := cluster.Selection{Selector: labels.Everything()}
	planned := func(s *cluster.Snapshot, names ...string) (*replacePlan, error) {
		return planReplacement(s, lo.Must(chooseNamed(s, names, false)), false)
	}

	It("by selection leaves out the nodes that are starting or that nobody has confirmed, and says so", func() {
		a := NewMachine("pool", "a")
		s := seen.Snapshot(ClusterOf(Pool("pool"), a, NewMachine("pool", "late"), NewMachine("pool", "starting", Unregistered)))
		chosen := lo.Must(chooseSelected(s, everything, sets.New(a.Claim.UID), nil))
		Expect(print.NamesOf(chosen.nodes)).To(ConsistOf("a"))
		Expect(chosen.warnings).To(ConsistOf(HaveSuffix(": starting."), HaveSuffix(": late.")))
	})

	It("sets the key only where it is missing, and takes groups whole", func() {
		plan := lo.Must(planned(seen.Snapshot(ClusterOf(Pool("pool", ByRack), NewMachine("pool", "new", Rack("x")), NewMachine("pool", "member", Rack("x")),
			NewMachine("pool", "asked", ToReplace), NewMachine("pool", "going", Deleting), NewMachine("pool", "other"))), "new", "asked", "going"))
		Expect(print.NamesOf(plan.fresh)).To(ConsistOf("new"))
		Expect(lo.MapKeys(plan.requests, func(_ requestState, n *inventory.Node) string { return n.Name() })).To(Equal(
			map[string]requestState{"new": requestNew, "member": requestByGroup, "asked": requestExisting, "going": requestNotNeeded}))
	})

	DescribeTable("is refused where the key would have no effect", func(pool PoolOption, machine MachineOption, want string) {
		_, err := planned(seen.Snapshot(ClusterOf(Pool("pool", pool), NewMachine("pool", "a", machine))), "a")
		Expect(err).To(MatchError(ContainSubstring(want)))
		Expect(exit.WithAdvice(err).Code).To(Equal(exit.Refused))
	},
		Entry("before the launch", Budget("1"), MachineOption(Unlaunched), "has not launched"),
		Entry("in a pool that is being deleted", PoolOption(func(pool *v1.NodePool) { pool.DeletionTimestamp = new(metav1.NewTime(Now)) }),
			MachineOption(Busy), "is being deleted"),
		Entry("under a template that has the key", PoolOption(func(pool *v1.NodePool) {
			pool.Spec.Template.Annotations = map[string]string{apis.ReplaceAnnotationKey: "true"}
		}), MachineOption(Busy), "take it out of the template"),
	)
})
