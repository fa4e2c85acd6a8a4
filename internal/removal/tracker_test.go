package removal_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	crmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// tracked is a Tracker over a cluster and a clock that the spec changes.
type tracked struct {
	*removal.Tracker
	cluster Cluster
	now     time.Time
	loadErr error
}

func track(limit int, pool *v1.NodePool, machines ...[]*Machine) *tracked {
	t := &tracked{cluster: ClusterOf(pool, slices.Concat(machines...)...), now: Now}
	t.cluster.Cap = limit
	for _, m := range t.cluster.Machines {
		Consolidatable(m)
	}
	t.Tracker = removal.NewTracker(
		func(context.Context) (*inventory.Inventory, error) {
			runtime.Gosched()
			return inventory.Build(CoreContext(), t.cluster.Objects(), t.cluster.Settings, t.now), t.loadErr
		},
		func(*inventory.Inventory) map[types.UID]decide.ObservedNode { return nil },
	)
	return t
}

func (t *tracked) reserve(method decide.Method) []types.UID {
	GinkgoHelper()
	units, err := t.Reserve(context.Background(), method, func(d *decide.Decisions) []pack.Unit {
		runtime.Gosched()
		return d.Queue(decide.Chance{Method: method}).Starts()
	})
	Expect(err).NotTo(HaveOccurred())
	return inventory.UIDs(pack.Nodes(units...))
}

func (t *tracked) report(claim types.UID) explain.Report {
	GinkgoHelper()
	decisions, err := t.Decide(context.Background())
	Expect(err).NotTo(HaveOccurred())
	return lo.FindOrElse(explain.Reports(decisions), explain.Report{}, func(r explain.Report) bool { return r.Node.Claim.UID == claim })
}

func (t *tracked) change(option MachineOption, claims ...types.UID) {
	for _, m := range t.cluster.Machines {
		if slices.Contains(claims, m.Claim.UID) {
			option(m)
		}
	}
}

func (t *tracked) wait(d time.Duration) { t.now = t.now.Add(d) }

// taken and givenBack are what core's queue does to a NodeClaim at the start of a command, and when that fails.
var taken = ConditionFor(v1.ConditionTypeDisruptionReason, 0)

func givenBack(m *Machine) {
	m.Claim.Status.Conditions = slices.DeleteFunc(m.Claim.Status.Conditions, func(c status.Condition) bool { return c.Type == v1.ConditionTypeDisruptionReason })
}

func succeed() error { return nil }

func removalsCounted() (total float64) {
	for _, family := range lo.Must(crmetrics.Registry.Gather()) {
		if family.GetName() == "karpenter_scaledown_removals_total" {
			for _, metric := range family.GetMetric() {
				total += metric.GetCounter().GetValue()
			}
		}
	}
	return total
}

var _ = Describe("A reservation", func() {
	var t *tracked
	var first []types.UID
	BeforeEach(func() {
		t = track(2, Pool("pool"), Alike(4, "pool", "empty"), Alike(2, "pool", "drifted", Busy, Drifted))
		first = t.reserve(decide.ByEmptiness)
		Expect(first).To(HaveLen(2))
	})

	It("counts against the cap for every method, until its own method releases it", func() {
		Expect(t.reserve(decide.ByEmptiness)).To(BeEmpty())
		t.Release(decide.ByDrift, first)
		Expect(t.reserve(decide.ByDrift)).To(BeEmpty())
		t.Release(decide.ByEmptiness, first[:1])
		Expect(t.reserve(decide.ByDrift)).To(HaveLen(1))
	})

	It("is not made twice for one node", func() {
		t.cluster.Cap = 6
		Expect(t.reserve(decide.ByEmptiness)).To(And(HaveLen(2), Not(ContainElement(BeElementOf(first)))))
	})

	It("counts once when the node shows as leaving", func() {
		t.cluster.Cap = 3
		t.change(taken, first[0])
		t.change(Deleting, first[1])
		Expect(t.reserve(decide.ByDrift)).To(HaveLen(1))
	})

	It("is no blocker of the node that has it", func() {
		Expect(t.report(first[0]).Reason).To(Equal(apis.ReasonEligible))
	})

	It("expires", func() {
		t.wait(2 * time.Minute)
		Expect(t.reserve(decide.ByDrift)).To(BeEmpty())
		t.wait(time.Second)
		Expect(t.reserve(decide.ByDrift)).To(HaveLen(2))
	})

	It("ends at once if core did not start the command", func() {
		t.Prepare(first, nil)
		Expect(t.reserve(decide.ByDrift)).To(HaveLen(2))
	})

	It("is not made on a cluster that could not be read", func() {
		t.loadErr = errors.New("no cache")
		_, err := t.Reserve(context.Background(), decide.ByDrift, func(*decide.Decisions) []pack.Unit {
			Fail("chose without decisions")
			return nil
		})
		Expect(err).To(MatchError(t.loadErr))
	})

	It("keeps callers that come at once within the cap", func() {
		t = track(5, Pool("pool"), Alike(3, "pool", "empty"), Alike(20, "pool", "drifted", Busy, Drifted))
		var reserved atomic.Int64
		var callers sync.WaitGroup
		for i := range 16 {
			callers.Go(func() {
				defer GinkgoRecover()
				t.report("empty0")
				reserved.Add(int64(len(t.reserve(lo.Ternary(i%2 == 0, decide.ByEmptiness, decide.ByDrift)))))
			})
		}
		callers.Wait()
		Expect(reserved.Load()).To(BeEquivalentTo(5))
	})
})
