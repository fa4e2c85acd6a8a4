package decide_test

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// world is all that a decision is made from.
type world struct {
	Cluster
	observed decide.Observed
}

// worldOf holds room wherever the rules want to. Its machines have all been quiet for consolidateAfter.
func worldOf(limit int, pools []*v1.NodePool, machines ...[]*Machine) *world {
	w := &world{Cluster: Cluster{Pools: pools, Machines: slices.Concat(machines...)}}
	w.Cap = limit
	w.observed = decide.Observed{
		Nodes: map[types.UID]decide.ObservedNode{}, Failures: map[decide.PoolMethod]decide.Failure{}, Reserves: true,
	}
	for _, m := range w.Machines {
		Consolidatable(m)
	}
	return w
}

func (w *world) decide() *decide.Decisions { return decide.Decide(w.Inventory(), w.observed) }

func (w *world) reports() map[string]explain.Report { return reportsByName(w.decide()) }

func reportsByName(d *decide.Decisions) map[string]explain.Report {
	return lo.KeyBy(explain.Reports(d), func(r explain.Report) string { return r.Node.Name() })
}

// starting names the nodes whose step is Start.
func (w *world) starting() []string {
	return lo.Keys(lo.PickBy(w.reports(), func(_ string, r explain.Report) bool { return r.Step == decide.Start }))
}

// turn names the nodes that the method would start, if it came first.
func (w *world) turn(method decide.Method) []string {
	return namesOfNodes(pack.Nodes(w.decide().Queue(decide.Chance{Method: method}).Starts()...))
}

func namesOfNodes(nodes []*inventory.Node) []string {
	return lo.Map(nodes, func(n *inventory.Node, _ int) string { return n.Name() })
}

func (w *world) machine(name string) *Machine {
	return lo.FindOrElse(w.Machines, nil, func(m *Machine) bool { return m.Claim.Name == name })
}

func (w *world) observe(name string, change func(*decide.ObservedNode)) {
	observed := w.observed.Nodes[types.UID(name)]
	change(&observed)
	w.observed.Nodes[types.UID(name)] = observed
}

// answer sets core's verdict, for drift and consolidation alike, on the machines whose names have the prefix.
func (w *world) answer(prefix string, verdict decide.Verdict) *world {
	for _, m := range w.Machines {
		if strings.HasPrefix(m.Claim.Name, prefix) {
			w.observe(m.Claim.Name, func(o *decide.ObservedNode) { o.Consolidation, o.Drift = verdict, verdict })
		}
	}
	return w
}

func (w *world) clone() *world {
	c := *w
	c.Pools = lo.Map(w.Pools, func(p *v1.NodePool, _ int) *v1.NodePool { return p.DeepCopy() })
	c.Machines = lo.Map(w.Machines, func(m *Machine, _ int) *Machine {
		return &Machine{Claim: m.Claim.DeepCopy(), Node: m.Node.DeepCopy(), Pods: lo.Map(m.Pods, func(p *corev1.Pod, _ int) *corev1.Pod { return p.DeepCopy() })}
	})
	c.PDBs, c.observed.Nodes, c.observed.Failures = slices.Clone(w.PDBs), maps.Clone(w.observed.Nodes), maps.Clone(w.observed.Failures)
	return &c
}

var coreAgrees = decide.Verdict{Finding: decide.CanGo}

// keptBy returns the blockers that stop a removal from starting.
func keptBy(r explain.Report) []decide.Blocker {
	return lo.Reject(r.Blockers, func(b decide.Blocker, _ int) bool { return b.Advisory })
}

func isForReservation(b decide.Blocker) bool { return strings.HasPrefix(b.Brief, "room is held") }

func stillStarting(m *Machine) { delete(m.Node.Labels, v1.NodeInitializedLabelKey) }

// disruptedFor is a machine that core has taken, and has not deleted yet.
func disruptedFor(reason v1.DisruptionReason, ago time.Duration) MachineOption {
	return func(m *Machine) {
		ConditionFor(v1.ConditionTypeDisruptionReason, ago)(m)
		inventory.Condition(m.Claim, v1.ConditionTypeDisruptionReason).Reason = string(reason)
	}
}

func deletedFor(ago time.Duration) MachineOption {
	return func(m *Machine) { m.Claim.DeletionTimestamp = new(metav1.NewTime(Now.Add(-ago))) }
}

func alsoBudget(budget v1.Budget) PoolOption {
	return func(p *v1.NodePool) { p.Spec.Disruption.Budgets = append(p.Spec.Disruption.Budgets, budget) }
}

func budgetFor(reason v1.DisruptionReason, nodes string) PoolOption {
	return alsoBudget(v1.Budget{Nodes: nodes, Reasons: []v1.DisruptionReason{reason}})
}

// budgetForAnHour is a scheduled budget that ends an hour after Now.
func budgetForAnHour(nodes string) PoolOption {
	return alsoBudget(v1.Budget{Nodes: nodes, Schedule: new("0 11 * * *"), Duration: &metav1.Duration{Duration: 2 * time.Hour}})
}
