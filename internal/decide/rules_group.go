package decide

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// The rules here are about the node's group.

const (
	raiseToGroupSize WayOut = "Raise the budget, the cap or the rate to the size of the group."
	freeOtherMembers WayOut = "Clear what keeps the other members; kubectl scaledown why NODE gives the way out for each."
)

// maxOthersListed bounds a member's list of the others. If each listed all, a group's answer would grow with its square.
const maxOthersListed = 100

func groupMemberBlocked(s subject) []Blocker {
	// Two are enough to name one beside this node, and a group can have thousands.
	others := lo.Reject(lo.Slice(s.route.stuck, 0, 2), func(stuck stuckNode, _ int) bool { return stuck.node == s.Node })
	if len(others) == 0 || s.method.is(byPolicy) && (s.cycle.keptByPolicy(s.Node) || len(s.cycle.floorsBroken(s.route)) > 0) {
		return nil
	}
	stuck := s.route.stuckObjects
	count, objects := len(stuck), slices.Clip(lo.Slice(stuck, 0, maxOthersListed))
	if i, self := slices.BinarySearchFunc(stuck, s.Name(), func(o Object, name string) int { return cmp.Compare(o.GetName(), name) }); self {
		count--
		if i < len(objects) {
			objects = slices.Concat(stuck[:i], lo.Slice(stuck, i+1, maxOthersListed+1))
		}
	}
	other := fmt.Sprintf("%s (%s)%s", others[0].node.Name(), others[0].why, words.More(count-1))
	return []Blocker{{
		Reason: apis.ReasonAtomicScaleDownFailed, Brief: "waits for " + other, Objects: objects, Unlisted: count - len(objects),
		WayOut: freeOtherMembers, Routine: true,
		Sentence: []Clause{say("Group %s goes only as a whole, and this member cannot go: %s", s.Group.Name, other)},
	}}
}

func groupTooLarge(s subject) []Blocker {
	size := len(s.route.nodes)
	// A group that its pool has no wish to give up is not held by its size.
	if size == 1 || s.method.is(byPolicy) && s.cycle.keptByPool(s.route) || s.method == byReplicas && s.cycle.pools[s.Pool].short < size {
		return nil
	}
	exceeds := func(limit string) Blocker {
		return Blocker{
			Reason: apis.ReasonGroupTooLarge, Brief: fmt.Sprintf("%d nodes exceed %s", size, limit), Objects: poolObjects(s.Pool),
			WayOut: raiseToGroupSize, Lasting: true, Sentence: []Clause{say("Group %s has %d nodes, which is more than %s", s.Group.Name, size, limit)},
		}
	}
	var found []Blocker
	if s.method.is(byCore) {
		if b := s.cycle.budget(s.Pool, s.method); b.ExceededBy(size) {
			window := b.window()
			if window != nil && !window.End.IsZero() && window.AllowedAfter < size {
				window = nil // Waiting for its end would not free the group.
			}
			found = append(found, scheduled(exceeds(fmt.Sprintf("the %s budget of NodePool %s, %d", s.method.budgetReason(), s.Pool.Name, b.Allowed)), window))
		}
	}
	if rate := s.Pool.Keys.Brakes.Rate; rate.Nodes > 0 && s.route.rated() > rate.Nodes {
		found = append(found, exceeds(fmt.Sprintf("the max-removal-rate of NodePool %s, %s", s.Pool.Name, rate)))
	}
	if s.Pool.ExceedsCap(size) {
		found = append(found, exceeds(fmt.Sprintf("--max-scale-down-parallelism, %d", s.cycle.inv.Cap)))
	}
	return found
}
