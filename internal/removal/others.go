package removal

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// This file follows the removals that no method of ours has chosen: expiry, interruption, repair, a user's delete, all
// that stock does beside the companion, and what was under way at a restart.

// Vanished says that a NodeClaim no longer exists. It may have come and gone between two inventories.
type Vanished struct {
	Claim        *v1.NodeClaim
	Interruption inventory.Interruption
}

func (v Vanished) applyTo(l *Ledger, _ time.Time) { l.vanished[v.Claim.UID] = v }

// Repairing says that core's legacy repair is about to delete a NodeClaim, on which it leaves no reason.
type Repairing struct{ Claim types.UID }

func (r Repairing) applyTo(l *Ledger, now time.Time) { l.repaired.put(r.Claim, struct{}{}, now) }

// takenByOthers reports whether somebody else has deleted the node, or is replacing it.
func (s sight) takenByOthers(n *inventory.Node) bool {
	if n.Deleting || !n.Disrupting {
		return n.Deleting
	}
	// A reboot leaves its reason behind for a moment.
	reboot, reason := inventory.Condition(n.Claim, core.Rebooting), inventory.Condition(n.Claim, v1.ConditionTypeDisruptionReason)
	if reboot != nil && reason != nil && reason.LastTransitionTime.Before(&reboot.LastTransitionTime) {
		return false
	}
	// Under the extension, any other reason is left over from a command that has ended.
	cause := decide.CauseShownBy(n)
	return cause == decide.CauseUnhealthy || s.Keys.Stock && cause != decide.CauseDeleted
}

// causeByOthers is why such a node goes. The objects can mislead: a node that a user deletes while its replacement boots
// still says that it has drifted.
func (s sight) causeByOthers(n *inventory.Node) decide.Cause {
	shown := decide.CauseShownBy(n)
	switch {
	case n.Deleting && lo.HasKey(s.repaired, n.Claim.UID):
		return decide.CauseUnhealthy
	case shown == decide.CauseUnhealthy || shown == decide.CauseInterrupted || !n.Deleting:
		return shown
	case inventory.Passed(n.ExpiresAt(), n.LeavingSince):
		return decide.CauseExpired
	case !s.blind && !s.deletedEarlier(n):
		return decide.CauseDeleted
	case shown == decide.CauseDeleted && s.Keys.Stock && scaledDown(n):
		return decide.CauseScaledDown
	default:
		return shown
	}
}

// deletedEarlier reports a delete from before this run, which a lagging cache did not show at first. For a node that this
// run has chosen, only a skew between the clocks could make it look so.
func (s sight) deletedEarlier(n *inventory.Node) bool {
	return !s.chosenHere && n.Claim.DeletionTimestamp != nil && n.Claim.DeletionTimestamp.Time.Before(s.followedSince)
}

// scaledDown reports whether a deleted node's static pool has its replicas without it and without a newer node, or has
// a fence for it. That is all that stock shows of a scale-down.
func scaledDown(n *inventory.Node) bool {
	if n.Pool == nil || !n.Pool.Static() {
		return false
	}
	fence, _ := marks.FenceOf(n.Pool)
	older := lo.CountBy(n.Pool.Active, func(other *inventory.Node) bool {
		return other.Claim.CreationTimestamp.Time.Before(n.LeavingSince)
	})
	return int64(older) >= *n.Pool.Spec.Replicas || fence != nil && slices.Contains(fence.UIDs(), n.Claim.UID)
}

// yieldToOthers gives each node of an entry that somebody else has taken a record with that cause. If the entry has no
// other node, that is its own record.
func (l *Ledger) yieldToOthers(e *entry, s sight) {
	if e.Phase() == v1alpha1.PhaseCommitted {
		return
	}
	taken := lo.Filter(e.Record.Spec.Nodes, func(node v1alpha1.Node, _ int) bool {
		n := s.present[node.UID]
		return e.deleting[node.UID] == 0 && (s.gone(e, node.UID) || n != nil && s.takenByOthers(n))
	})
	if len(taken) == 0 {
		return
	}
	s.chosenHere = e.Method != 0
	if len(taken) == len(e.Record.Spec.Nodes) {
		l.splitOff(e, taken[1:], s)
		l.handToOthers(e, s)
		return
	}
	l.splitOff(e, taken, s)
	e.lostMember = true
}

func (l *Ledger) splitOff(e *entry, nodes []v1alpha1.Node, s sight) {
	l.detach(e, sets.New(lo.Map(nodes, func(node v1alpha1.Node, _ int) types.UID { return node.UID })...), "", s.Now)
	for _, node := range nodes {
		spec := e.Record.Spec
		spec.Nodes = []v1alpha1.Node{node}
		l.handToOthers(l.open(spec, s.Now), s)
	}
}

// handToOthers takes an entry of one node.
func (l *Ledger) handToOthers(e *entry, s sight) {
	claim := e.Claims()[0]
	e.disown()
	e.Record.Status.Phase, e.Record.Status.Message = v1alpha1.PhaseLaunching, ""
	switch n := s.lastKnown(claim); {
	case n != nil:
		e.setCause(s.causeByOthers(n), []*inventory.Node{n})
		if !s.Keys.Stock {
			e.countRated([]*inventory.Node{n})
		}
	case !s.blind:
		e.setCause(decide.CauseDeleted, nil)
		e.countRated(nil)
	}
}

// noteInterruption corrects the cause of a drain that no method has chosen. The provider's event can come after its
// delete, and a node that drains for another cause can be interrupted while it waits for its jobs.
func (e *entry) noteInterruption(s sight) {
	if e.Method != 0 || len(e.Record.Spec.Nodes) != 1 || e.Cause() == decide.CauseInterrupted {
		return
	}
	if n := s.lastKnown(e.Record.Spec.Nodes[0].UID); n != nil && n.Interruption != inventory.NotInterrupted {
		e.setCause(decide.CauseInterrupted, []*inventory.Node{n})
	}
}

// openForOthers adds an entry for each node that is leaving without one.
func (l *Ledger) openForOthers(s sight) {
	// The names of the records follow from the order, which must not be a map's.
	vanished := slices.SortedFunc(maps.Values(s.vanished), func(a, b *inventory.Node) int { return cmp.Compare(a.Claim.UID, b.Claim.UID) })
	for _, n := range slices.Concat(s.Nodes, vanished) {
		if uid := n.Claim.UID; s.takenByOthers(n) && l.byClaim[uid] == nil && !lo.HasKey(l.removed, uid) {
			e := l.open(specOf([]*inventory.Node{n}), s.Now)
			e.Record.Status.StartedAt = stamp(lo.Earliest(n.LeavingSince, s.Now))
			e.setCause(s.causeByOthers(n), []*inventory.Node{n})
			l.resumeFailedTry(e)
			l.handToOthers(e, s)
		}
	}
}

// takeOverCommitted puts on record the units that an earlier release had listed on their NodePool as going.
func (l *Ledger) takeOverCommitted(s sight) {
	listed := lo.Filter(s.Nodes, func(n *inventory.Node, _ int) bool {
		e := l.byClaim[n.Claim.UID]
		return n.Committed && (e == nil || e.Phase() != v1alpha1.PhaseCommitted)
	})
	for _, unit := range lo.PartitionBy(listed, unitOf) {
		e := l.gather(unit, s.Now)
		e.disown()
		shown := lo.Map(unit, func(n *inventory.Node, _ int) decide.Cause { return decide.CauseShownBy(n) })
		e.setCause(lo.FindOrElse(shown, decide.CauseDeleted, func(c decide.Cause) bool { return c != decide.CauseDeleted }), unit)
		l.commit(e, deletedAt(inventory.UIDs(unit), s))
		e.Record.Status.MustFinish = true
	}
}

// unitOf is the same for the nodes that are one group by their labels.
func unitOf(n *inventory.Node) [2]string {
	return [2]string{n.Pool.Name, cmp.Or(n.Pool.GroupName(n), string(n.Claim.UID))}
}
