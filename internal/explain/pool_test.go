package explain_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A pool", func() {
	blockersOf := func(c Cluster) []explain.PoolBlocker {
		c.PDBs = []*policyv1.PodDisruptionBudget{PDB("held", "held")}
		inv := c.Inventory()
		d := decide.Decide(inv, decide.Observed{})
		return explain.PoolBlockers(d, explain.Reports(d))[inv.Pools["pool"]]
	}
	longDraining := func(m *Machine) { m.Claim.DeletionTimestamp = new(metav1.NewTime(Now.Add(-time.Hour))) }

	DescribeTable("is held", func(want apis.Reason, pool *v1.NodePool, machines ...*Machine) {
		Expect(lo.FirstOrEmpty(blockersOf(ClusterOf(pool, machines...))).Reason).To(Equal(want))
	},
		Entry("not while it shrinks freely", apis.Reason(""), Pool("pool", Replicas(1)), node("a"), node("b", Working)),
		Entry("by jobs", apis.ReasonAwaitingCompletion, Pool("pool", Replicas(1)), node("a", Working), node("b", Working)),
		Entry("by a group that does not fit", apis.ReasonNoWholeGroupFits, Pool("pool", Replicas(1), ByRack), node("a", Rack("x")), node("b", Rack("x"))),
		Entry("by a drain that stands still", apis.ReasonPodDisruptionBudget, Pool("pool", Replicas(0)), node("a", longDraining, heldByPDB)),
		Entry("not by one that has just begun", apis.Reason(""), Pool("pool", Replicas(0)), node("a", Deleting, heldByPDB)),
		Entry("not by one in a dynamic pool", apis.Reason(""), Pool("pool"), node("a", longDraining, heldByPDB)),
		Entry("by a bad floor, even without nodes", apis.ReasonInvalidConfiguration, Pool("pool", Key(apis.MinNodesAnnotationKey, "three"))),
		Entry("not by one in a static pool", apis.Reason(""), Pool("pool", Replicas(1), Key(apis.MinNodesAnnotationKey, "three")), node("a")),
		Entry("not by a bad wait that keeps no node", apis.Reason(""), Pool("pool", Key(apis.MaxCompletionWaitAnnotationKey, "soon")), node("a")),
		Entry("by one that does", apis.ReasonInvalidConfiguration, Pool("pool", Key(apis.MaxCompletionWaitAnnotationKey, "soon")),
			node("a", Drifted, Working, Tainted(inventory.Closed, time.Hour))),
	)

	It("is not above its replicas while a node that waits by name fills the place of a lost one", func() {
		pool, named := Pool("pool", Replicas(2)), OnClaim(marks.RemoveRequestedAnnotationKey, `{"replicas":2,"generation":2}`)
		pool.Generation = 2
		Expect(blockersOf(ClusterOf(pool, node("a", Working, named), node("b"), node("c")))).To(ConsistOf(HaveField("Reason", apis.ReasonAwaitingCompletion)))
		Expect(blockersOf(ClusterOf(pool, node("a", Working, named), node("b")))).To(BeEmpty())
	})

	It("is held by the cap only if all that use it are stuck", func() {
		c := Cluster{Pools: []*v1.NodePool{Pool("pool", Replicas(0)), Pool("other")}, Machines: []*Machine{node("a"), NewMachine("other", "b", Deleting, heldByPDB)}}
		c.Cap = 1
		Expect(blockersOf(c)).To(BeEmpty())
		longDraining(c.Machines[1])
		Expect(explain.PoolMessage(blockersOf(c))).To(Equal("NodePool pool has 1 node for 0 replicas. --max-scale-down-parallelism, 1, is used by b."))
	})
})
