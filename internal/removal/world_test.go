package removal_test

import (
	"slices"
	"time"

	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// world is a Ledger over a cluster and a clock that the spec changes.
type world struct {
	*removal.Ledger
	cluster Cluster
	now     time.Time
}

func track(limit int, pool *v1.NodePool, machines ...[]*Machine) *world {
	w := &world{Ledger: removal.NewLedger(time.Hour), cluster: ClusterOf(pool, slices.Concat(machines...)...), now: Now}
	w.cluster.Cap = limit
	for _, m := range w.cluster.Machines {
		Consolidatable(m)
	}
	return w
}

func (w *world) cycle() *removal.Plan {
	objects := w.cluster.Objects()
	objects.Removals = w.Records()
	inv := inventory.Build(CoreContext(), objects, w.cluster.Settings, w.now)
	inv.FindSurges(w.cluster.Workloads)
	return w.Settle(decide.Decide(inv, w.Follow(inv, nil)))
}

func (w *world) tell(events ...removal.Event) {
	for _, event := range events {
		w.Apply(event, w.now)
	}
}

// admit offers every node to a method, and returns those that it gets.
func (w *world) admit(method decide.Method) []types.UID {
	offers := lo.SliceToMap(w.cluster.Machines, func(m *Machine) (types.UID, inventory.Weight) { return m.Claim.UID, inventory.Weight{} })
	return inventory.UIDs(pack.Nodes(w.Admit(w.cycle().Decisions, removal.Bid{Method: method, Offers: offers})...))
}

// start takes the nodes that a method gets through the start of one command.
func (w *world) start(method decide.Method, replacements ...string) []types.UID {
	GinkgoHelper()
	claims := w.admit(method)
	Expect(claims).NotTo(BeEmpty())
	w.change(taken, claims...)
	w.tell(removal.Started{Claims: claims, Replacements: replacements})
	return claims
}

func (w *world) next(claim types.UID) removal.Action {
	GinkgoHelper()
	plan := w.cycle()
	r, known := plan.Of(claim)
	Expect(known).To(BeTrue())
	action, _ := removal.Next(r, plan.Decisions)
	return action
}

// store makes the writes that are due after a cycle, and returns them.
func (w *world) store() []*v1alpha1.NodeRemoval {
	w.cycle()
	records := w.Writes(w.now).Records
	for _, record := range records {
		w.tell(removal.Stored{Record: record})
	}
	return records
}

func (w *world) report(claim types.UID) explain.Report {
	return lo.FindOrElse(explain.Reports(w.cycle().Decisions), explain.Report{}, func(r explain.Report) bool { return r.Node.Claim.UID == claim })
}

func (w *world) change(option MachineOption, claims ...types.UID) {
	for _, m := range w.cluster.Machines {
		if slices.Contains(claims, m.Claim.UID) {
			option(m)
		}
	}
}

func (w *world) lose(claims ...types.UID) {
	w.cluster.Machines = slices.DeleteFunc(w.cluster.Machines, func(m *Machine) bool { return slices.Contains(claims, m.Claim.UID) })
}

func (w *world) wait(d time.Duration) { w.now = w.now.Add(d) }

// taken and givenBack are what core's queue does to a NodeClaim at the start of a command, and when that fails.
var taken = ConditionFor(v1.ConditionTypeDisruptionReason, 0)

func givenBack(m *Machine) {
	m.Claim.Status.Conditions = slices.DeleteFunc(m.Claim.Status.Conditions, func(c status.Condition) bool { return c.Type == v1.ConditionTypeDisruptionReason })
}

func takenFor(reason v1.DisruptionReason) MachineOption {
	return func(m *Machine) {
		taken(m)
		inventory.Condition(m.Claim, v1.ConditionTypeDisruptionReason).Reason = string(reason)
	}
}
