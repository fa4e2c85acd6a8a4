package removal

import (
	"cmp"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// Bid is a method's request to start removing some nodes.
type Bid struct {
	Method decide.Method
	// Offers has the NodeClaims that the method can remove, each with core's figures for it.
	Offers map[types.UID]inventory.Weight
	// Whole means that the offers rest on one simulation, so that all of them start or none.
	Whole bool
}

// Admit chooses those of the offered units that may start, and gives them their places under the cap. The decisions must
// be those of the present cycle, and serve no second bid.
func (l *Ledger) Admit(d *decide.Decisions, bid Bid) []pack.Unit {
	units := d.Queue(decide.Chance{
		Method:  bid.Method,
		Offered: func(n *inventory.Node) bool { return lo.HasKey(bid.Offers, n.Claim.UID) },
		Weights: order.Weighing(d.Inventory, func(n *inventory.Node) inventory.Weight { return bid.Offers[n.Claim.UID] }),
	}).Starts()
	if bid.Method != decide.ByScaleDown {
		units = surge.Apart(units)
	}
	if bid.Whole && pack.Size(units...) < len(bid.Offers) {
		return nil
	}
	Chosen{Method: bid.Method, Units: units}.applyTo(l, d.Inventory.Now)
	return units
}

// Chosen says that a method is about to remove these units. After Admit it only adds to what is known of them. Without
// a cap a static pool needs no Admit, since it has asked decide.Decide about what the API server shows.
type Chosen struct {
	Method decide.Method
	Units  []pack.Unit
	// Why says why each unit was chosen, by its first NodeClaim.
	Why map[types.UID]string
	// MustRecord has single nodes put on record before their delete, as groups always are.
	MustRecord bool
}

func (c Chosen) applyTo(l *Ledger, now time.Time) {
	for _, u := range c.Units {
		nodes := pack.Nodes(u)
		for _, earlier := range l.taking(inventory.UIDs(nodes)) {
			// The method has read of the end of that try before any inventory of ours.
			if !earlier.Chosen && (earlier.Phase() == v1alpha1.PhaseLaunching || earlier.Phase() == v1alpha1.PhaseSurging) {
				l.giveUp(earlier, nodes, now)
			}
		}
		e := l.gather(nodes, now)
		if e.Phase() == v1alpha1.PhaseCommitted {
			continue
		}
		e.Method, e.Chosen, e.chosenAt, e.generation = c.Method, true, now, u.Pool().Generation
		e.mustRecord, e.unseen = c.MustRecord || len(u) > 1, sets.New(e.Claims()...)
		e.Counts, e.surging = nil, nil
		for _, n := range nodes {
			e.Counts = append(e.Counts, CountOf(n, c.Method))
			for _, s := range n.SurgesIn(inventory.SurgePlanned) {
				e.surging = append(e.surging, s.Pod.UID)
			}
		}
		e.seePods(nodes)
		e.setCause(c.Method.CauseFor(nodes[0]), nodes)
		e.countRated(nodes)
		e.hurried = nodes[0].ReplaceNow()
		e.Record.Spec.Why = cmp.Or(c.Why[nodes[0].Claim.UID], e.Record.Spec.Why)
		if c.Method == decide.ByScaleDown {
			l.resumeFailedTry(e)
		}
		l.reservations.served(e.Claims())
	}
}

// Released says that a method does not remove NodeClaims that it has chosen, which gives their places back.
type Released struct {
	Method decide.Method
	Claims []types.UID
}

func (r Released) applyTo(l *Ledger, now time.Time) {
	for _, e := range l.taking(r.Claims) {
		if e.Chosen && e.Method == r.Method {
			l.release(e, now)
		}
	}
}

// release leaves a unit that has a record waiting as before.
func (l *Ledger) release(e *entry, now time.Time) {
	if e.Phase() == v1alpha1.PhaseWaiting {
		e.disown()
		return
	}
	l.finish(e, v1alpha1.PhaseGivenUp, "The removal did not start", now)
	if l.entries[e.Record.Name] == e {
		l.noteFailedTry(e)
	}
}

// Started says that core has had its chance to start a command. From now on only the inventory tells whether the
// NodeClaims are leaving.
type Started struct {
	Claims []types.UID
	// Replacements names the NodeClaims that were launched for the command, and Hosts is as in Removal.
	Replacements, Hosts []string
	// Refusal is the API server's answer, if it did not let core create the replacements.
	Refusal string
}

func (s Started) applyTo(l *Ledger, _ time.Time) {
	for _, e := range l.taking(s.Claims) {
		if !e.Chosen {
			continue
		}
		l.resumeFailedTry(e)
		e.Chosen, e.Command, e.Hosts = false, s.Claims, s.Hosts
		status := &e.Record.Status
		status.Phase, status.Message, status.Replacements = v1alpha1.PhaseLaunching, "", s.Replacements
		e.refusedLaunch = s.Refusal
	}
}

// resumeFailedTry goes on with the record of the unit's last try, if that failed. The next comes within
// seconds, and a record for each try would soon push all others out of the history.
func (l *Ledger) resumeFailedTry(e *entry) {
	last := l.failedTries[e.Claims()[0]]
	if e.Phase() != "" || last == nil || last.Cause() != e.Cause() || !lo.ElementsMatch(last.Claims(), e.Claims()) {
		return
	}
	l.forgetFailedTry(last)
	delete(l.entries, e.Record.Name)
	last.Record.Spec.Why, last.Record.Status.Phase, last.Record.Status.FinishedAt = e.Record.Spec.Why, v1alpha1.PhaseLaunching, nil
	last.Record.Status.RatedNodes = e.Record.Status.RatedNodes
	e.Record, e.storage, e.pods, e.resumed = last.Record, last.storage, last.pods, true
	l.entries[e.Record.Name] = e
}

func (l *Ledger) noteFailedTry(e *entry) {
	for _, claim := range e.Claims() {
		l.failedTries[claim] = e
	}
}

func (l *Ledger) forgetFailedTry(e *entry) {
	for _, claim := range e.Claims() {
		if l.failedTries[claim] == e {
			delete(l.failedTries, claim)
		}
	}
}

// Deleting says that we are about to delete a NodeClaim, which would otherwise look like a user's delete.
type Deleting struct{ Claim types.UID }

func (d Deleting) applyTo(l *Ledger, now time.Time) {
	if e := l.byClaim[d.Claim]; e != nil && e.Method != 0 {
		e.deleting[d.Claim]++
		e.deletingAt = now
	}
}

// Deleted says that the API server has agreed to that delete.
type Deleted struct{ Claim types.UID }

func (d Deleted) applyTo(l *Ledger, now time.Time) {
	if e := l.byClaim[d.Claim]; e != nil && (e.Method != 0 || e.Record.Status.MustFinish) {
		e.Deleted.Insert(d.Claim)
		l.commit(e, now)
	}
}

// NotDeleted says that the API server has refused that delete. After a timeout neither is known.
type NotDeleted struct{ Claim types.UID }

func (d NotDeleted) applyTo(l *Ledger, _ time.Time) {
	if e := l.byClaim[d.Claim]; e != nil && e.deleting[d.Claim] > 0 {
		e.deleting[d.Claim]--
	}
}
