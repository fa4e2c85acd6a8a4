package blockers

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/pack"
	"github.com/karpenter-scaledown/scaledown/internal/plan"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// launchPatience is how long a launch may take before it is worth saying that core is waiting for it.
const launchPatience = 30 * time.Second

// way is one way in which a node might leave.
type way int

const (
	// byScaleDown is for a node that its static pool has chosen, and byReplicas for one that it has not.
	byScaleDown way = 1 << iota
	byReplicas
	byDrift
	// byPolicy is emptiness and consolidation.
	byPolicy
	// byDrain is for a node whose removal has been decided.
	byDrain

	byCore   = byDrift | byPolicy
	anyWay   = byScaleDown | byReplicas | byCore | byDrain
	notDrain = anyWay &^ byDrain
)

// rules has every check, and the ways out of the cluster that it can block.
var rules = []struct {
	ways  way
	check func(subject) []Blocker
}{
	{anyWay, invalidConfiguration},
	{notDrain, disabled},
	{anyWay, protectedPods},
	{anyWay, podDisruptionBudgets},
	{anyWay, awaitingCompletion},
	{notDrain, groupTooLarge},
	{byScaleDown | byCore, fellowsBlocked},
	{byReplicas | byCore, notInitialized},
	{byDrift, noRoomToReplace},
	{byReplicas, atReplicas},
	{byPolicy, atFloor},
	{byPolicy, policy},
	{byPolicy, consolidateAfter},
	{byCore, nominated},
	{byCore, budget},
	{byScaleDown | byCore, parallelism},
	{byCore, verdict},
}

// subject is a node and the way out that is being tried.
type subject struct {
	*inventory.Node
	*evaluation
	way way
	// unit is what the node shares with its group on that way.
	unit *unit
}

// evaluation holds what many nodes share.
type evaluation struct {
	inv      *inventory.Inventory
	insight  Insight
	cap      pack.Room
	removals []Object
	// unlaunched are the NodeClaims that keep core from disrupting anything.
	unlaunched []Object
	chosen     map[*inventory.Node]struct{}
	pools      map[*inventory.Pool]*poolFacts
	units      map[unitKey]*unit
}

type poolFacts struct {
	spare   pack.Spare
	budgets map[v1.DisruptionReason]budgetFacts
	// short is by how many nodes a static pool's plan falls short of its surplus.
	short int
}

// Evaluate returns a report for each of the inventory's nodes, in the same order.
func Evaluate(inv *inventory.Inventory, insight Insight) []Report {
	e := &evaluation{
		inv: inv, insight: insight, cap: pack.CapOf(inv), removals: nodeObjects(inv.Removals()),
		chosen: map[*inventory.Node]struct{}{}, pools: map[*inventory.Pool]*poolFacts{}, units: map[unitKey]*unit{},
		unlaunched: nodeObjects(lo.Filter(inv.Nodes, func(n *inventory.Node, _ int) bool {
			return !n.Launched && inv.Now.Sub(n.Claim.CreationTimestamp.Time) > launchPatience
		})),
	}
	for _, pool := range inv.Pools {
		facts := &poolFacts{spare: pack.AboveFloors(pool), budgets: map[v1.DisruptionReason]budgetFacts{}, short: pool.Surplus()}
		if pool.Surplus() > 0 {
			for _, n := range pack.Nodes(plan.ForStatic(pool).Remove...) {
				e.chosen[n] = struct{}{}
				facts.short--
			}
		}
		e.pools[pool] = facts
	}
	return lo.Map(inv.Nodes, func(n *inventory.Node, _ int) Report { return e.report(n) })
}

// Unmanaged is the report for a Node that has no NodeClaim.
func Unmanaged(node *corev1.Node) Report { return notAutoscaled(Object{Kind: "Node", Object: node}) }

func notAutoscaled(node Object) Report {
	return blocked([]Blocker{{
		Reason: apis.ReasonNotAutoscaled, Brief: "no NodePool", Objects: []Object{node}, clauses: []clause{say("No NodePool manages the node")},
	}})
}

// report tries each way out that the node has. It stays only if all are blocked, and the first is then the one to explain.
func (e *evaluation) report(n *inventory.Node) Report {
	if n.Pool == nil && !n.Leaving() {
		return notAutoscaled(nodeObject(n))
	}
	var reports []Report
	for _, w := range e.ways(n) {
		report := subject{Node: n, evaluation: e, way: w, unit: e.unit(n, w)}.report()
		if report.Reason == apis.ReasonEligible || report.Reason == apis.ReasonDisrupting {
			return report
		}
		reports = append(reports, report)
	}
	if waiting := withinToleration(n, e.insight.Nodes[n.Claim.UID]); waiting != nil && !n.Leaving() {
		return blocked(append(reports[0].Blockers, waiting...))
	}
	return reports[0]
}

func (e *evaluation) ways(n *inventory.Node) []way {
	switch {
	case n.Leaving():
		return []way{byDrain}
	case lo.HasKey(e.chosen, n):
		return []way{byScaleDown}
	}
	drifted := e.unit(n, byDrift).drifted
	switch {
	case n.Pool.Static():
		return []way{lo.Ternary(drifted, byDrift, byReplicas)}
	case drifted:
		return []way{byDrift, byPolicy}
	default:
		return []way{byPolicy}
	}
}

func (s subject) report() Report {
	var found []Blocker
	for _, rule := range rules {
		if rule.ways&s.way != 0 {
			found = append(found, rule.check(s)...)
		}
	}
	switch {
	case len(found) > 0:
		return blocked(found)
	case s.way == byDrain:
		return Report{Reason: apis.ReasonDisrupting, remark: lo.Ternary(s.Deleting, "The node is being removed.", "The node goes once any replacement is ready.")}
	case s.way == byScaleDown:
		return Report{Reason: apis.ReasonEligible, remark: "Nothing keeps the node, and its NodePool is above its replicas."}
	case len(s.unlaunched) > 0:
		return Report{Reason: apis.ReasonNotEvaluated, remark: "Karpenter disrupts no node until these NodeClaims have launched: " + list(s.unlaunched, maxNames) + "."}
	case s.way == byDrift:
		return Report{Reason: apis.ReasonEligible, remark: "Nothing keeps the node, and it is due to be replaced for drift."}
	case s.unit.reason == v1.DisruptionReasonEmpty:
		return Report{Reason: apis.ReasonEligible, remark: "Nothing keeps the node, and it is empty."}
	case s.verdict().Reason == apis.ReasonEligible:
		return Report{Reason: apis.ReasonEligible, remark: "Nothing keeps the node, and it can be consolidated."}
	default:
		return Report{Reason: apis.ReasonNotEvaluated, remark: "Consolidation has not simulated the node yet."}
	}
}

func blocked(found []Blocker) Report {
	slices.SortStableFunc(found, func(a, b Blocker) int { return cmp.Compare(precedence(a.Reason), precedence(b.Reason)) })
	return Report{Reason: found[0].Reason, Blockers: found}
}

// With returns the report with one more blocker, which the controller has put into the node's condition in these words.
func (r Report) With(reason apis.Reason, message string) Report {
	return blocked(append(slices.Clone(r.Blockers), Blocker{Reason: reason, Brief: message, clauses: []clause{{words: message}}}))
}

// unit is what the members of a group have in common on one way out, or what a single node has by itself.
type unit struct {
	members []*inventory.Node
	drifted bool
	// reason is the budget that the removal would use.
	reason v1.DisruptionReason
	// blocked are the members that could not go even by themselves. It is nil until a rule has asked.
	blocked []Object
}

type unitKey struct {
	first *inventory.Node
	way   way
}

func (e *evaluation) unit(n *inventory.Node, w way) *unit {
	members := n.Fellows()
	key := unitKey{first: members[0], way: w}
	if known := e.units[key]; known != nil {
		return known
	}
	u := &unit{members: members, drifted: slices.ContainsFunc(members, (*inventory.Node).Drifted), reason: v1.DisruptionReasonDrifted}
	if w == byPolicy {
		busy := slices.ContainsFunc(members, func(n *inventory.Node) bool { return len(n.Movable) > 0 })
		u.reason = lo.Ternary(busy, v1.DisruptionReasonUnderutilized, v1.DisruptionReasonEmpty)
	}
	if len(members) > 1 {
		e.units[key] = u
	}
	return u
}
