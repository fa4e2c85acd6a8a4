package explain_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func node(name string, options ...MachineOption) *Machine {
	return NewMachine("pool", name, append(options, Consolidatable)...)
}

func evaluate(cluster Cluster, observed decide.Observed) []explain.Report {
	cluster.PDBs = append(cluster.PDBs, PDB("held", "held"))
	return explain.Reports(decide.Decide(cluster.Inventory(), observed))
}

func reasons(report explain.Report) string {
	if len(report.Blockers) == 0 {
		return string(report.Reason)
	}
	return strings.Join(lo.Map(report.Blockers, func(b decide.Blocker, _ int) string { return string(b.Reason) }), " ")
}

var heldByPDB = Running(Pod(App("held")))

var _ = Describe("A report", func() {
	pool := func(options ...PoolOption) *v1.NodePool { return Pool("pool", options...) }
	emptyOnly := func(p *v1.NodePool) {
		p.Spec.Disruption.Budgets = []v1.Budget{{Nodes: "0", Reasons: []v1.DisruptionReason{v1.DisruptionReasonDrifted}}}
	}

	DescribeTable("gives only the reasons that apply to the first node:",
		func(want string, nodePool *v1.NodePool, machines ...*Machine) {
			Expect(reasons(evaluate(ClusterOf(nodePool, machines...), decide.Observed{})[0])).To(Equal(want))
		},
		Entry("pods always, even at replicas", "DoNotDisruptPod PodDisruptionBudget AwaitingCompletion NodeGroupMinSizeReached", pool(Replicas(1)),
			node("a", Working, heldByPDB, Running(Pod(Protected)))),
		Entry("no budget for a static scale-down", "Eligible", pool(Replicas(0), Budget("0")), node("a")),
		Entry("no floor or policy for a drifted node", "Eligible", pool(Key(apis.MinNodesAnnotationKey, "1"), ConsolidateAfter("Never")), node("a", Drifted, Busy)),
		Entry("no drift budget for a node that can go as empty", "Eligible", pool(emptyOnly), node("a", Drifted)),
		Entry("the drift budget for a busy one", "BudgetExhausted", pool(emptyOnly), node("a", Drifted, Busy)),
		Entry("no NotEmpty for a node that only has jobs", "AwaitingCompletion", pool(Policy(v1.ConsolidationPolicyWhenEmpty)), node("a", Working)),
		Entry("a budget that NotReady nodes use up, beside a PDB", "PodDisruptionBudget BudgetExhausted", pool(Budget("1")), node("a", heldByPDB), node("b", NotReady)),
		Entry("no budget that a passing removal uses up, beside a PDB", "PodDisruptionBudget", pool(Budget("1")), node("a", heldByPDB), node("b", Deleting)),
		Entry("what holds a drain", "PodDisruptionBudget", pool(), node("a", Deleting, DoNotDisrupt, heldByPDB)),
		Entry("not a protected pod that a drain passes over", "Disrupting", pool(), node("a", Deleting, Running(Pod(Protected, ToleratingEverything)))),
		Entry("no wait once the deadline has passed", "Eligible", pool(), node("a", Drifted, Working, Grace(time.Minute), Tainted(inventory.Closed, time.Hour))),
		Entry("no group for a static pool at rest", "NodeGroupMinSizeReached", pool(Replicas(2), ByRack), node("a", Rack("x")), node("b", Rack("x"), Working)),
		Entry("a member's job for a chosen group", "AtomicScaleDownFailed", pool(Replicas(0), ByRack), node("a", Rack("x")), node("b", Rack("x"), Working)),
		Entry("no fellow for the member that is itself the cause", "ScaleDownDisabledAnnotation", pool(ByRack), node("a", Rack("x"), DoNotDisrupt), node("b", Rack("x"))),
		Entry("no verdict while a launch holds core up", "NotEvaluated", pool(), node("a"), node("b", Unlaunched)),
	)

	It("keeps a needed node's verdict while another's removal uses the budget", func() {
		observed := decide.Observed{Nodes: map[types.UID]decide.ObservedNode{
			"a": {Consolidation: decide.Verdict{Finding: decide.NothingCheaper}},
		}}
		report := evaluate(ClusterOf(pool(Budget("1")), node("a", Busy), node("b", Deleting)), observed)[0]
		Expect(reasons(report)).To(Equal("NoCheaperReplacement"))
		Expect(report.NeedsAttention()).To(BeFalse())
	})

	It("says when a stuck drain will stop waiting", func() {
		m := node("a", Deleting, Working, OnClaim(v1.NodeClaimTerminationTimestampAnnotationKey, "2030-01-01T15:00:00Z"))
		Expect(evaluate(ClusterOf(pool(), m), decide.Observed{})[0].Message()).
			To(Equal("Draining since 2030-01-01T11:59:59Z: deleted. The node is draining, and waits for the completion of default/a-0 until 2030-01-01T15:00:00Z."))
	})

	It("names three of 500 blocking pods, and counts the rest", func() {
		m := node("a", Running(lo.Times(500, func(int) *corev1.Pod { return Pod(Protected) })...))
		report := evaluate(ClusterOf(pool(), m), decide.Observed{})[0]
		Expect(report.Message()).To(Equal("karpenter.sh/do-not-disrupt protects default/a-0, default/a-1, default/a-10 (+497 more)."))
		Expect(report.Blockers[0].Objects).To(HaveLen(500))
	})

	It("gives up the longest names before any blocker, to stay within 1 KiB", func() {
		m := node("a")
		for i := range 500 {
			Running(Pod(Named(fmt.Sprint(strings.Repeat("x", 250), i)), []PodOption{Protected, OnCompletion, App("held"), App("twice")}[i%4]))(m)
		}
		cluster := ClusterOf(pool(), m)
		cluster.PDBs = []*policyv1.PodDisruptionBudget{PDB("one", "twice"), PDB("two", "twice")}
		Expect(evaluate(cluster, decide.Observed{})[0].Message()).To(Equal("karpenter.sh/do-not-disrupt protects 125 Pods. " +
			"More than one PodDisruptionBudget selects 125 Pods, which makes eviction impossible: 2 PodDisruptionBudgets. " +
			"1 PodDisruptionBudget allows no disruption of 125 Pods. The node is open, and waits for the completion of 125 Pods."))
	})

	It("is the same text for the same state, in any cluster and however it is listed", func() {
		Property(func(t *rapid.T, g Gomega) {
			cluster := ClusterOf(pool(rapid.SliceOfN(rapid.SampledFrom([]PoolOption{
				ByRack, Replicas(1), Replicas(4), Budget("0"), Budget("2"), Policy(v1.ConsolidationPolicyWhenEmpty), ConsolidateAfter("Never"), NodeLimit(3),
				Key(apis.MinNodesAnnotationKey, "2"), Key(apis.MinResourcesAnnotationKey, "cpu=9,memory=20Gi"), Key(apis.AtomicScaleDownAnnotationKey, "?"),
			}), 0, 4).Draw(t, "pool")...))
			cluster.Cap = rapid.IntRange(0, 2).Draw(t, "cap")
			for i := range rapid.IntRange(1, 7).Draw(t, "nodes") {
				cluster.Machines = append(cluster.Machines, NewMachine("pool", fmt.Sprint("n", i), rapid.SliceOfN(rapid.SampledFrom([]MachineOption{
					Consolidatable, Busy, Working, heldByPDB, Running(Pod(Protected)), DoNotDisrupt, Drifted, NotReady, Deleting, Rack("x"), Rack("x"),
				}), 0, 6).Draw(t, "traits")...))
			}
			messages := func() map[string]string {
				byName := map[string]string{}
				for i, report := range evaluate(cluster, decide.Observed{}) {
					g.Expect(len(report.Message())).To(BeNumerically("~", 513, 511))
					byName[cluster.Machines[i].Claim.Name] = report.Message()
				}
				return byName
			}
			want := messages()
			slices.Reverse(cluster.Machines)
			for _, m := range cluster.Machines {
				slices.Reverse(m.Pods)
			}
			g.Expect(messages()).To(Equal(want))
		})
	})
})
