package remove

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/fixture/seen"
)

func contentsOf(pool *v1.NodePool, machines ...*Machine) cluster.Contents {
	pool.Generation = max(1, pool.Generation)
	return seen.Extended(ClusterOf(pool, machines...), marks.Settings{})
}

// planned returns the request, and the contents once it has been written.
func planned(ctx context.Context, contents cluster.Contents, names ...string) (*request, cluster.Contents, error) {
	req, err := requestFor(contents.Build(ctx, cluster.AsExtended), names, false, false)
	if err != nil {
		return nil, contents, err
	}
	written := req.written(contents)
	return req, written, req.foresee(written.Build(ctx, cluster.AsExtended))
}

func scaledDown(ctx context.Context, contents cluster.Contents) []string {
	names := []string{}
	for _, unit := range contents.Build(ctx, cluster.AsFound).Providers[0].Decide().Units {
		for _, member := range unit.Members {
			if unit.Cause == decide.CauseScaledDown {
				names = append(names, member.Node.Name())
			}
		}
	}
	return names
}

var _ = Describe("A request", func() {
	It("is refused, or makes the controller take exactly its nodes and those of earlier ones", func(ctx context.Context) {
		random, accepted, refused := rand.New(rand.NewPCG(uint64(GinkgoRandomSeed()), 0)), 0, 0
		for range 300 {
			machines := lo.Times(8, func(i int) *Machine {
				options := []MachineOption{Busy, Working, DoNotDisrupt, Priority(9), Rack("x"), Rack("y"), Zone(ZoneB), Drifted}
				return NewMachine("pool", fmt.Sprint("n", i), options[random.IntN(len(options))], options[random.IntN(2)])
			})
			contents, named := contentsOf(Pool("pool", Replicas(8), ByRack), machines...), []string{}
			for batch := range slices.Chunk(random.Perm(8)[:4], 2) {
				names := lo.Map(batch, func(i, _ int) string { return fmt.Sprint("n", i) })
				_, written, err := planned(ctx, contents, names...)
				Expect(scaledDown(ctx, contents)).To(ConsistOf(named), "planning edits nothing")
				if err != nil {
					Expect(exit.WithAdvice(err).Code).To(Equal(exit.Refused))
					refused++
					continue
				}
				for _, i := range batch {
					Expect(machines[i].Node.Annotations).NotTo(HaveKey(v1.DoNotDisruptAnnotationKey))
				}
				marksOnly := contents
				marksOnly.Objects.NodeClaims = written.Objects.NodeClaims
				Expect(scaledDown(ctx, marksOnly)).To(ConsistOf(named), "a mark does nothing before replicas falls")
				contents, named = written, append(named, names...)
				Expect(scaledDown(ctx, contents)).To(ConsistOf(named))
				Expect(*contents.Objects.NodePools[0].Spec.Replicas).To(BeEquivalentTo(8 - len(named)))
				accepted++
			}
		}
		Expect([]int{accepted, refused}).To(HaveEach(BeNumerically(">", 100)))
	})

	DescribeTable("has as a rival", func(ctx context.Context, marked string, edit func(*marks.Request), want ...string) {
		pool, machines := Pool("pool", Replicas(3)), Alike(3, "pool", "n")
		contents, mark := contentsOf(pool, machines...), markFor(pool, 1, "another")
		edit(mark)
		m, _ := lo.Find(machines, func(m *Machine) bool { return m.Claim.Name == marked })
		marks.SetRequest(m.Claim, mark)
		req, _, err := planned(ctx, contents, "n0")
		Expect(err).NotTo(HaveOccurred())
		Expect(req.rivals).To(ConsistOf(want))
	},
		Entry("another node's pending mark", "n1", func(*marks.Request) {}, "n1"),
		Entry("a pending mark on its own node for other replicas", "n0", func(m *marks.Request) { m.Replicas-- }, "n0"),
		Entry("not the mark of the same command", "n0", func(*marks.Request) {}),
		Entry("not a mark of an earlier pool", "n1", func(m *marks.Request) { m.Pool = "earlier" }),
	)
})

var _ = DescribeTable("A field manager stands for GitOps", func(manager string, operation metav1.ManagedFieldsOperationType, want bool) {
	Expect(typedByHand(metav1.ManagedFieldsEntry{Manager: manager, Operation: operation})).To(Equal(!want))
},
	Entry(nil, "kustomize-controller", metav1.ManagedFieldsOperationApply, true),
	Entry(nil, "kubectl", metav1.ManagedFieldsOperationApply, true),
	Entry(nil, "kubectl-client-side-apply", metav1.ManagedFieldsOperationUpdate, true),
	Entry(nil, "kubectl-edit", metav1.ManagedFieldsOperationUpdate, false),
	Entry(nil, "kubectl-scaledown", metav1.ManagedFieldsOperationUpdate, false),
	Entry(nil, cluster.FieldOwner, metav1.ManagedFieldsOperationUpdate, false),
)
