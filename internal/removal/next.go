package removal

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Action is what a removal should do now.
type Action string

// The actions, in the order in which a removal can come to them.
const (
	// Wait does nothing.
	Wait Action = "Wait"
	// ReleasePods takes pods out of their ReplicaSets' count, so that they get their successors.
	ReleasePods Action = "ReleasePods"
	// EndSurge confirms with the API server how a surge has ended, and reports that.
	EndSurge Action = "EndSurge"
	// Record stores that all the nodes must go, before the first of them does.
	Record Action = "Record"
	// Delete deletes the NodeClaims.
	Delete Action = "Delete"
	// GiveUp has core give the nodes back.
	GiveUp Action = "GiveUp"
)

// Next is the only answer to "may it be deleted now?". With Wait come the blockers that users see on the nodes, and
// with GiveUp those that the removal is given up for.
func Next(r Removal, d *decide.Decisions) (Action, []decide.Blocker) {
	switch {
	case r.Record.Status.MustFinish:
		if len(r.Undeleted(d)) == 0 {
			return r.wait(d)
		}
	case r.Chosen && r.Method == decide.ByScaleDown:
		// The static controller has just asked the rules about what the API server shows, which is newer than this.
		if n, paused := lo.Find(undeleted(r.Claims(), d), func(n *inventory.Node) bool { return n.Pause != nil }); paused {
			return Wait, []decide.Blocker{decide.PauseBlocker(*n.Pause)}
		}
		return r.recordOrDelete(), nil
	case r.Surge != nil && r.Surge.Draining:
	case !r.Started():
		return r.wait(d)
	default:
		if why := r.objections(d); len(why) > 0 {
			return GiveUp, why
		}
		if !r.replacementsReady(d.NodeNamed) {
			return r.wait(d)
		}
	}
	if r.Surge != nil && r.Surge.Step == surge.Wait {
		return r.surgeAction(d)
	}
	return r.recordOrDelete(), nil
}

func (r Removal) recordOrDelete() Action {
	if r.mustRecord && !r.Record.Status.MustFinish {
		return Record
	}
	return Delete
}

func (r Removal) surgeAction(d *decide.Decisions) (Action, []decide.Blocker) {
	switch plan := surge.Next(r.Surge.Attempt, r.Surge.Nodes(d), d.Inventory.Now); {
	case plan.Step != surge.Wait:
		return EndSurge, nil
	case len(plan.Release) > 0:
		return ReleasePods, nil
	default:
		return r.wait(d)
	}
}

func (r Removal) wait(d *decide.Decisions) (Action, []decide.Blocker) {
	return Wait, lo.FlatMap(undeleted(r.Claims(), d), func(n *inventory.Node, _ int) []decide.Blocker { return d.WaitsFor(n) })
}

// Undeleted returns the nodes that are left of a removal which must be finished.
func (r Removal) Undeleted(d *decide.Decisions) []*inventory.Node {
	return lo.Filter(undeleted(r.Claims(), d), func(n *inventory.Node, _ int) bool { return n.Committed && !r.Deleted.Has(n.Claim.UID) })
}

func undeleted(claims []types.UID, d *decide.Decisions) []*inventory.Node {
	return lo.FilterMap(claims, func(claim types.UID, _ int) (*inventory.Node, bool) {
		n := d.Node(claim)
		return n, n != nil && !n.Deleting
	})
}

// replacementsReady goes by the NodeClaims' condition, as core's queue does.
func (r Removal) replacementsReady(named func(string) *inventory.Node) bool {
	return r.refusedLaunch == "" && lo.EveryBy(r.awaited(), func(name string) bool {
		n := named(name)
		return n != nil && inventory.IsTrue(n.Claim, v1.ConditionTypeInitialized)
	})
}

// objections returns what a removal that is not committed has to be given up for.
func (r Removal) objections(d *decide.Decisions) []decide.Blocker {
	if len(r.GivingUp) > 0 {
		return r.GivingUp
	}
	// Core gives up only whole commands. Empty nodes do not depend on each other, so those that can go first do.
	claims := r.Command
	if r.Method == decide.ByEmptiness {
		claims = r.Claims()
	}
	for _, n := range undeleted(claims, d) {
		if n.Committed {
			continue
		}
		why := append(d.Protects(n, r.Method), d.CannotRecord(n, r.Method)...)
		if r.Surge != nil {
			why = append(why, d.Freezes(n, r.Method)...)
		}
		if len(why) > 0 {
			return why
		}
	}
	lostHost, lost := lo.Find(r.awaited(), func(name string) bool { return r.hasLost(name, d.NodeNamed(name)) })
	switch {
	case r.Surge != nil && r.Surge.Step == surge.Undo:
		return []decide.Blocker{{Reason: apis.ReasonSurgeUndone, Brief: cmp.Or(r.Surge.Failure, "a pod got no successor")}}
	case r.takenBack(d):
		return []decide.Blocker{{Brief: "The request to replace the node was taken back"}}
	case lost:
		return []decide.Blocker{{Reason: apis.ReasonReplacementFailing, Brief: "NodeClaim " + lostHost + ", which the pods would have moved to, was deleted"}}
	default:
		return nil
	}
}

// hasLost reports a loss that core's queue would miss: it knows no hosts, and follows a replacement only until it has
// seen that ready. A replacement that the cache lacks may just be new, unless a surge has begun, which comes later.
func (r Removal) hasLost(name string, n *inventory.Node) bool {
	seenBefore := r.Surge != nil || slices.Contains(r.Hosts, name)
	if n == nil {
		return seenBefore
	}
	return n.Deleting && (seenBefore || inventory.IsTrue(n.Claim, v1.ConditionTypeInitialized))
}

// takenBack reports whether only age or a request began the removal, and none of its nodes is due or drifted now. A group
// that has lost a member, which may have been the one that was due, is finished rather than left short.
func (r Removal) takenBack(d *decide.Decisions) bool {
	byKey := r.Cause() == decide.CauseAged || r.Cause() == decide.CauseRequested
	return byKey && !r.lostMember && !slices.ContainsFunc(undeleted(r.Claims(), d), (*inventory.Node).Drifted)
}
