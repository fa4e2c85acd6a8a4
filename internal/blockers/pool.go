package blockers

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/keys"
	"github.com/karpenter-scaledown/scaledown/internal/pack"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// The rules here are about the node's pool and the cluster's cap.

func (s subject) byPool(reason apis.Reason, brief string, sentence clause) []Blocker {
	return []Blocker{{Reason: reason, Brief: brief, Objects: poolObjects(s.Pool), clauses: []clause{sentence}}}
}

// invalidConfiguration reports an unusable key on the nodes that it might have protected.
func invalidConfiguration(s subject) []Blocker {
	if s.Pool == nil {
		return nil
	}
	return lo.FlatMap(s.PoolKeys.Problems, func(problem keys.Problem, _ int) []Blocker {
		var applies bool
		switch problem.Key {
		case apis.JobsRunToCompletionAnnotationKey:
			applies = s.Waiting() && slices.ContainsFunc(s.Awaited, func(pod *corev1.Pod) bool { return s.inv.Keys.Pod(pod).OnCompletionKey == "" })
		case apis.MaxCompletionWaitAnnotationKey:
			applies = s.Waiting() && s.Admission == inventory.Closed
		case apis.MinNodesAnnotationKey, apis.MinResourcesAnnotationKey:
			applies = s.way == byPolicy
		default:
			applies = s.way != byDrain
		}
		if !applies {
			return nil
		}
		return s.byPool(apis.ReasonInvalidConfiguration, problem.Key, say("On NodePool %s, %s", s.Pool.Name, problem))
	})
}

func noRoomToReplace(s subject) []Blocker {
	if !s.Pool.Static() {
		return nil
	}
	if s.Pool.Surplus() > 0 {
		return s.byPool(apis.ReasonScaleDownInProgress, fmt.Sprintf("%d nodes for %d replicas", len(s.Pool.Active), *s.Pool.Spec.Replicas),
			say("Drift is paused while NodePool %s is above its replicas, %d", s.Pool.Name, *s.Pool.Spec.Replicas))
	}
	limit, limited := s.Pool.Spec.Limits[resources.Node]
	room, size := limit.Value()-int64(len(s.Pool.Nodes)), int64(len(s.unit.members))
	if !limited || room >= size || s.inv.TerminateFirst && size == 1 || s.Pool.TerminatesFirst(int(size)) {
		return nil
	}
	return s.byPool(apis.ReasonNodeLimitReached, fmt.Sprintf("limits.nodes is %d", limit.Value()),
		say("limits.nodes of NodePool %s, %d, leaves no room for %s", s.Pool.Name, limit.Value(), words.Count(int(size), "replacement")))
}

func atReplicas(s subject) []Blocker {
	size := len(s.unit.members)
	// The pool would give the node up but for what another rule reports.
	if s.pools[s.Pool].short >= size && (s.Pool.Keys.GroupsUnknown || s.Pool.ExceedsCap(size)) {
		return nil
	}
	return s.byPool(apis.ReasonNodeGroupMinSizeReached, fmt.Sprintf("replicas is %d", *s.Pool.Spec.Replicas),
		say("NodePool %s needs %s for its replicas, %d", s.Pool.Name, s.what(), *s.Pool.Spec.Replicas))
}

func (s subject) what() string {
	if len(s.unit.members) > 1 {
		return "group " + s.Group.Name
	}
	return "the node"
}

func atFloor(s subject) []Blocker {
	spare := s.pools[s.Pool].spare
	if s.Pool.Keys.FloorsUnknown || !s.Initialized {
		return nil
	}
	var found []Blocker
	var floors []string
	for _, allowance := range spare.Allowances {
		switch floor := s.Pool.Keys.MinResources[allowance.Floor]; {
		case allowance.Covers(s.unit.members):
		case allowance.Floor == resources.Node:
			found = s.byPool(apis.ReasonNodeGroupMinSizeReached, fmt.Sprintf("min-nodes is %d", s.Pool.Keys.MinNodes),
				say("NodePool %s needs %s for its min-nodes, %d", s.Pool.Name, s.what(), s.Pool.Keys.MinNodes))
		default:
			floors = append(floors, fmt.Sprintf("%s=%s", allowance.Floor, &floor))
		}
	}
	if floors = slices.Compact(floors); len(floors) > 0 {
		found = append(found, s.byPool(apis.ReasonMinimalResourceLimitExceeded, strings.Join(floors, ","),
			say("NodePool %s needs %s for its min-resources, %s", s.Pool.Name, s.what(), strings.Join(floors, ",")))...)
	}
	return found
}

func policy(s subject) []Blocker {
	switch {
	case !s.Pool.Consolidates():
		return s.byPool(apis.ReasonConsolidationDisabled, "consolidateAfter is Never", say("NodePool %s has consolidateAfter: Never", s.Pool.Name))
	case len(s.Movable) > 0 && s.Pool.Spec.Disruption.ConsolidationPolicy == v1.ConsolidationPolicyWhenEmpty:
		pods := podObjects(s.Movable)
		return []Blocker{{
			Reason: apis.ReasonNotEmpty, Brief: list(pods, 1), Objects: pods,
			clauses: []clause{say("NodePool %s gives up only empty nodes, and this one runs ", s.Pool.Name).naming(pods)},
		}}
	case len(s.Movable) == 0 && s.insight.Nodes[s.Claim.UID].Buffered:
		return []Blocker{{Reason: apis.ReasonCapacityBuffer, Brief: "holds spare capacity", clauses: []clause{say("The node holds room for a CapacityBuffer")}}}
	default:
		return nil
	}
}

// keptByPolicy reports whether the pool's policy has no wish to remove the node, and keptByPool whether that or a floor holds.
func (s subject) keptByPolicy() bool {
	if len(s.Movable) == 0 {
		return !s.Pool.Consolidates() || s.insight.Nodes[s.Claim.UID].Buffered
	}
	return !s.Pool.Consolidates() || s.Pool.Spec.Disruption.ConsolidationPolicy == v1.ConsolidationPolicyWhenEmpty
}

func (s subject) keptByPool() bool { return s.keptByPolicy() || len(atFloor(s)) > 0 }

type budgetFacts struct {
	inventory.Budget
	room    pack.Room
	users   []Object
	prepaid sets.Set[*inventory.Node]
	// unready says that no user of the budget is on its way out.
	unready bool
}

func (s subject) budget() budgetFacts {
	budgets := s.pools[s.Pool].budgets
	if _, known := budgets[s.unit.reason]; !known {
		b := s.Pool.Budget(s.unit.reason)
		budgets[s.unit.reason] = budgetFacts{
			Budget: b, room: pack.RoomOf(b.Allowed, b.UsedBy, s.inv.Now), users: nodeObjects(b.UsedBy), prepaid: b.Prepaid(),
			unready: !slices.ContainsFunc(b.UsedBy, func(n *inventory.Node) bool { return n.Ready || n.Leaving() }),
		}
	}
	return budgets[s.unit.reason]
}

// shortOf reports whether a limit is worth naming. One that another removal fills for a moment is not, for a node that
// would stay anyway: every condition in the pool would be rewritten twice for each removal.
func (s subject) shortOf(room pack.Room, size int) bool {
	if room.Free >= size || s.way&byCore != 0 && !s.Initialized || s.way == byPolicy && s.keptByPool() {
		return false
	}
	return room.Soon < size || s.way == byScaleDown || !s.heldAlone() && !s.verdict().keeps()
}

func budget(s subject) []Blocker {
	b := s.budget()
	charge := len(s.unit.members) - lo.CountBy(s.unit.members, b.prepaid.Has)
	if !s.shortOf(b.room, charge) || b.ExceededBy(len(s.unit.members)) {
		return nil
	}
	if b.Allowed == 0 {
		return s.byPool(apis.ReasonBudgetExhausted, fmt.Sprintf("the %s budget is 0", s.unit.reason),
			say("The %s budget of NodePool %s allows no disruption now", s.unit.reason, s.Pool.Name))
	}
	usedBy := "used by " + lo.Ternary(b.unready, "NotReady ", "")
	return []Blocker{{
		Reason: apis.ReasonBudgetExhausted, Objects: slices.Concat(poolObjects(s.Pool), b.users),
		Brief:   fmt.Sprintf("%d of %d, %s%s", len(b.users), b.Allowed, usedBy, list(b.users, 1)),
		clauses: []clause{say("The %s budget of NodePool %s, %d, is %s", s.unit.reason, s.Pool.Name, b.Allowed, usedBy).naming(b.users)},
	}}
}

func parallelism(s subject) []Blocker {
	if !s.shortOf(s.cap, len(s.unit.members)) || s.Pool.ExceedsCap(len(s.unit.members)) {
		return nil
	}
	return []Blocker{{
		Reason: apis.ReasonParallelismLimitReached, Objects: s.removals,
		Brief:   fmt.Sprintf("%d of %d, used by %s", len(s.removals), s.inv.Cap, list(s.removals, 1)),
		clauses: []clause{say("--max-scale-down-parallelism, %d, is used by ", s.inv.Cap).naming(s.removals)},
	}}
}
