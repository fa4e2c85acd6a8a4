package integration

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/static"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("The engine", func() {
	It("keeps methods that bid at once within the cap", func() {
		create(Pool("pool"))
		join(slices.Concat(Alike(3, "pool", "empty", Consolidatable), Alike(12, "pool", "drifted", Busy, Drifted))...)
		source := sourceOn(kube)
		source.Cap = 5
		e, offers := engineOn(source), lo.SliceToMap(claims(), func(claim v1.NodeClaim) (types.UID, inventory.Weight) { return claim.UID, inventory.Weight{} })
		var admitted atomic.Int64
		var bidders sync.WaitGroup
		for i := range 16 {
			bidders.Go(func() {
				defer GinkgoRecover()
				units, err := e.Admit(ctx, removal.Bid{Method: lo.Ternary(i%2 == 0, decide.ByEmptiness, decide.ByDrift), Offers: offers})
				Expect(err).NotTo(HaveOccurred())
				admitted.Add(int64(len(units)))
			})
		}
		bidders.Wait()
		Expect(admitted.Load()).To(BeEquivalentTo(5))
	})

	// listing returns a client whose lists of NodeRemovals end in whatever the variable holds.
	listing := func(failure *atomic.Pointer[error]) client.Client {
		return interceptor.NewClient(kube, interceptor.Funcs{
			List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
				if list.GetObjectKind().GroupVersionKind().Group == v1alpha1.Group && failure.Load() != nil {
					return *failure.Load()
				}
				return c.List(ctx, list, opts...)
			},
		})
	}

	It("stops only paced rollouts while it may not read the records", func() {
		create(Pool("paced", ZoneByZone, ConsolidateAfter("Never")), Pool("pool"))
		join(NewMachine("paced", "old", Drifted), NewMachine("pool", "idle", Consolidatable))
		var failure atomic.Pointer[error]
		failure.Store(&errForbidden)
		r := extendedOn(listing(&failure))
		Expect(append(r.chosen(), r.chosen()...)).To(ConsistOf("idle"))
		r.explain()
		r.expectAdvice("old", "allowRecords")
		failure.Store(nil)
		Expect(r.after(time.Minute).chosen()).To(ConsistOf("old"))
	})

	It("lets no static pool choose before a failure to read the records has passed", func() {
		pool := Pool("pool", Replicas(0))
		create(pool)
		join(NewMachine("pool", "a"))
		var failure atomic.Pointer[error]
		failure.Store(new(errors.New("connection refused")))
		r := extendedOn(listing(&failure))
		Expect(part[*static.Controller](r).Reconcile(ctx, fresh(pool))).Error().To(MatchError(ContainSubstring("connection refused")))
		Expect(deleted()).To(BeEmpty())
		failure.Store(nil)
		r.settle()
		Expect(deleted()).To(ConsistOf("a"))
	})
})
