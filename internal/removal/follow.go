package removal

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

const (
	// scaleDownLife ends a static pool's choice whose delete has timed out. A choice of core's loop has no such end: its
	// command may take any time to start, and Started always follows.
	scaleDownLife = 2 * time.Minute
	// cacheLag is how long a NodeClaim that no inventory has shown is taken to be very new, and not gone.
	cacheLag = 30 * time.Second
	// removedLife outlasts the lag of the event that says that a NodeClaim has vanished.
	removedLife = 10 * time.Minute
)

// sight is one inventory, as the ledger reads it.
type sight struct {
	*inventory.Inventory
	present map[types.UID]*inventory.Node
	// vanished has entries for the NodeClaims that have just gone, made from their last state.
	vanished map[types.UID]*inventory.Node
	byName   func() map[string]*inventory.Node
	repaired recent[types.UID, struct{}]
	// blind means that Karpenter may have removed nodes without the ledger's knowledge: it is stock, or has restarted.
	blind bool
	// followedSince is as in Ledger.
	followedSince time.Time
	// chosenHere is set while the nodes at hand are those of a removal that this run has chosen.
	chosenHere bool
}

// nodes returns those of the NodeClaims that the inventory has.
func (s sight) nodes(claims []types.UID) []*inventory.Node {
	return lo.Compact(lo.Map(claims, func(claim types.UID, _ int) *inventory.Node { return s.present[claim] }))
}

// lastKnown returns the NodeClaim as the inventory has it, or else as it was when it vanished. It may be nil.
func (s sight) lastKnown(claim types.UID) *inventory.Node {
	return cmp.Or(s.present[claim], s.vanished[claim])
}

// gone reports whether a NodeClaim of the entry no longer exists.
func (s sight) gone(e *entry, claim types.UID) bool {
	tooNew := e.unseen.Has(claim) && s.vanished[claim] == nil && s.Now.Sub(e.chosenAt) < cacheLag
	return s.present[claim] == nil && !tooNew
}

// Follow brings the ledger up to date with an inventory, and returns what the decision needs to know. It completes what
// core's memory says of each node, and takes that map for its own.
func (l *Ledger) Follow(inv *inventory.Inventory, fromCore map[types.UID]decide.ObservedNode) decide.Observed {
	s := l.sightOf(inv)
	l.failures.follow(inv)
	l.noteLostRates(s)
	l.takeOverCommitted(s)
	for _, e := range l.underWay() {
		l.yieldToOthers(e, s)
	}
	l.openForOthers(s)
	for _, e := range l.underWay() {
		e.noteInterruption(s)
		e.describe(s, l.ended)
		l.advance(e, s)
	}
	l.beginSurges(s)

	observed := decide.Observed{
		Nodes: lo.CoalesceMapOrEmpty(fromCore), Starting: map[types.UID]decide.Method{}, Failures: l.failures.current(inv),
		Turns: l.lastTurns(s), TurnErrors: l.turnErrors(inv), Reserves: true, OutOfTime: l.reservations.outOfTime(inv.Now),
		RateErrors: l.rateErrors(inv), RatesLostAt: l.ratesLostAt, Replicas: l.replicas.Replicas, ReplicasError: l.replicas.Refusal,
	}
	l.replicas.Replicas = nil
	l.observeRemovals(s, observed)
	l.observeSurges(s, observed.Nodes)
	l.observeRemarks(s, observed.Nodes)
	l.jobs = l.jobs.follow(inv, observed.Nodes)

	l.followedSince = lo.CoalesceOrEmpty(l.followedSince, inv.Now.Truncate(time.Second))
	clear(l.vanished)
	l.removed.forget(removedLife, inv.Now)
	l.repaired.forget(removedLife, inv.Now)
	l.ended.forget(endedLife, inv.Now)
	return observed
}

func (l *Ledger) sightOf(inv *inventory.Inventory) sight {
	s := sight{
		Inventory: inv, repaired: l.repaired, blind: inv.Keys.Stock || l.followedSince.IsZero(), followedSince: l.followedSince,
		vanished: map[types.UID]*inventory.Node{},
		present:  lo.KeyBy(inv.Nodes, func(n *inventory.Node) types.UID { return n.Claim.UID }),
		byName: sync.OnceValue(func() map[string]*inventory.Node {
			return lo.KeyBy(inv.Nodes, func(n *inventory.Node) string { return n.Claim.Name })
		}),
	}
	for uid, last := range l.vanished {
		if s.present[uid] == nil {
			s.vanished[uid] = inv.Vanished(last.Claim, last.Interruption)
		}
	}
	return s
}

// advance moves an entry on to the phase that the inventory shows.
func (l *Ledger) advance(e *entry, s sight) {
	claims := e.Claims()
	nodes := s.nodes(claims)
	e.unseen = e.unseen.Difference(sets.New(inventory.UIDs(nodes)...))
	deleted := func(claim types.UID) bool {
		return s.gone(e, claim) || s.present[claim] != nil && s.present[claim].Deleting
	}
	if slices.ContainsFunc(claims, deleted) {
		l.commit(e, deletedAt(claims, s))
		e.notePods(s, l.ended)
	}
	switch {
	case lo.EveryBy(claims, func(claim types.UID) bool { return s.gone(e, claim) }):
		l.finish(e, v1alpha1.PhaseRemoved, "", s.Now)
	case e.Phase() == v1alpha1.PhaseCommitted:
		// The companion deletes nothing, and leaves such a record for an extension that may come back.
		if !s.Keys.Stock || !e.Record.Status.MustFinish {
			l.dropUnbound(e, nodes, s.Now)
		}
	case e.Chosen:
		if e.Method == decide.ByScaleDown && s.Now.Sub(e.chosenAt) > scaleDownLife {
			l.release(e, s.Now)
		}
	case e.Phase() == v1alpha1.PhaseWaiting:
	case slices.ContainsFunc(nodes, (*inventory.Node).Leaving):
		l.failures.underWay(e, s.Inventory)
	case slices.ContainsFunc(claims, func(claim types.UID) bool { return e.mayBeDeleted(claim, s.Now) }):
	default:
		l.giveUp(e, nodes, s.Now)
	}
}

// mayBeDeleted reports whether a delete of ours may have landed too lately for the inventory to show it.
func (e *entry) mayBeDeleted(claim types.UID, now time.Time) bool {
	return e.deleting[claim] > 0 && now.Sub(e.deletingAt) < cacheLag
}

// deletedAt is when the first of the NodeClaims was deleted.
func deletedAt(claims []types.UID, s sight) time.Time {
	first := s.Now
	for _, claim := range claims {
		if n := s.lastKnown(claim); n != nil && n.Deleting {
			first = lo.Earliest(first, n.LeavingSince)
		}
	}
	return first
}

// dropUnbound takes out of a committed entry the nodes that nothing is going to delete. Only a record that is corrupt,
// or whose pool has gone without its nodes, has any.
func (l *Ledger) dropUnbound(e *entry, nodes []*inventory.Node, now time.Time) {
	unbound := lo.Reject(nodes, func(n *inventory.Node, _ int) bool {
		return n.Deleting || n.Committed || e.Deleted.Has(n.Claim.UID)
	})
	if len(unbound) > 0 {
		l.detach(e, sets.New(inventory.UIDs(unbound)...), "The record said Committed, but nothing had deleted the nodes", now)
	}
}

// giveUp ends a try whose nodes core has given back. Nodes that still wait go on under the same record.
func (l *Ledger) giveUp(e *entry, nodes []*inventory.Node, now time.Time) {
	message, failed := "Karpenter gave the nodes back", true
	switch {
	case len(e.GivingUp) > 0 && e.GivingUp[0].Reason != apis.ReasonReplacementFailing:
		message = strings.Join(lo.Map(e.GivingUp, func(b decide.Blocker, _ int) string { return b.Summary() }), "; ")
		failed = false
	case e.restored:
		message = "The controller restarted, and Karpenter gave the nodes back"
	case e.Method != 0 && (len(e.awaited()) > 0 || e.refusedLaunch != ""):
		message = "A replacement failed: " + cmp.Or(l.failures.errorOf(e), "it was deleted or never became ready")
		e.Record.Status.FailedLaunches++
		if len(nodes) > 0 {
			l.failures.abandoned(e, nodes[0].Pool, now)
		}
	}
	e.restored = false
	if slices.ContainsFunc(nodes, waits) {
		e.disown()
		e.Record.Status.Phase, e.Record.Status.Message = v1alpha1.PhaseWaiting, message
		return
	}
	l.finish(e, v1alpha1.PhaseGivenUp, message, now)
	if failed {
		l.noteFailedTry(e)
	}
}

func (l *Ledger) observeRemovals(s sight, observed decide.Observed) {
	for _, e := range l.underWay() {
		awaited := e.awaited()
		if e.refusedLaunch != "" {
			// To the rules, a replacement that was never created is one that has not launched.
			awaited = append(awaited, "")
		}
		for _, n := range s.nodes(e.Claims()) {
			uid := n.Claim.UID
			switch node := observed.Nodes[uid]; {
			case n.Leaving() && (e.Chosen || e.Phase() != v1alpha1.PhaseWaiting):
				node.Cause, node.RemovedBy, node.Hurried = e.Cause(), e.Method, e.hurried
				if e.Started() {
					node.Replacements = awaited
				}
				observed.Nodes[uid] = node
			case e.Chosen || e.Deleted.Has(uid) && e.Method != 0 || e.mayBeDeleted(uid, s.Now):
				observed.Starting[uid] = e.Method
			}
		}
	}
}
