package removal

import (
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// Settle takes what a cycle has decided, and returns its plan.
func (l *Ledger) Settle(d *decide.Decisions) *Plan {
	now := d.Inventory.Now
	l.settleWaits(d)
	l.settleTurns(d)
	l.settleRates(d.Inventory)
	l.reservations.note(d.Reservations, now)
	l.postponed = l.postponed.settle(d)
	l.retire(now)

	plan := &Plan{
		Decisions: d, Finished: l.finished, Due: sets.New[Work](), byClaim: make(map[types.UID]int, len(l.byClaim)), unstored: l.unstored(),
	}
	l.finished = nil
	for _, e := range l.underWay() {
		if e.Started() || e.Record.Status.MustFinish || e.Surge != nil {
			plan.noteNext(e)
		}
		for _, claim := range e.Claims() {
			plan.byClaim[claim] = len(plan.Removals)
		}
		plan.Removals = append(plan.Removals, e.snapshot())
	}
	if d.Inventory.Keys.Surge {
		plan.HeldEvictions = plan.heldEvictions()
	}
	if len(l.due(now)) > 0 || len(l.expired(now)) > 0 {
		plan.Due.Insert(WriteRecords)
	}
	if len(d.MaybeScaledDown()) > 0 {
		plan.Due.Insert(ReadReplicas)
	}
	return plan
}

// noteNext finds an entry's next action, once for all its members, and says which writer has to act on it.
func (p *Plan) noteNext(e *entry) {
	action, why := Next(e.Removal, p.Decisions)
	e.Action = action
	switch {
	case action == GiveUp:
		// A protection that comes and goes must not take the removal up again while core is giving its nodes back.
		e.GivingUp = why
	case action == Delete && e.Record.Status.MustFinish:
		p.ToFinish = append(p.ToFinish, e.Undeleted(p.Decisions)...)
		p.Due.Insert(FinishRemovals)
	}
	if e.Surge != nil && e.Surge.Step == surge.Wait {
		p.Due.Insert(AdvanceSurges)
	}
}

// snapshot shares nothing with the entry that the ledger goes on to change.
func (e *entry) snapshot() Removal {
	r := e.Removal
	r.Record, r.Deleted = e.copyOfRecord(), e.Deleted.Clone()
	if e.Surge != nil {
		r.Surge = new(*e.Surge)
	}
	return r
}

func isClosed(n *inventory.Node) bool { return n.TaintMode == inventory.Closed }

// waits reports whether the node needs a record before any removal has started: it is closed, or "remove" has named it.
// The record then has a copy of what a tool might wipe.
func waits(n *inventory.Node) bool { return isClosed(n) || n.Named }

// settleWaits gives each waiting unit an entry, and ends those of the units that no longer wait.
func (l *Ledger) settleWaits(d *decide.Decisions) {
	now := d.Inventory.Now
	for _, unit := range d.Units {
		// The units of most clusters are all open, so this loop must cost them nothing.
		if slices.ContainsFunc(unit.Members, func(m decide.Member) bool { return waits(m.Node) && !m.Node.Leaving() }) {
			l.noteWait(unit, now)
		}
	}
	for _, e := range l.underWay() {
		if e.Phase() != v1alpha1.PhaseWaiting || e.Chosen {
			continue
		}
		reopened := lo.FilterMap(e.Record.Spec.Nodes, func(node v1alpha1.Node, _ int) (types.UID, bool) {
			n := d.Node(node.UID)
			return node.UID, n != nil && !node.Named && !waits(n) && !e.behind(n)
		})
		if len(reopened) > 0 {
			l.detach(e, sets.New(reopened...), "The nodes are no longer wanted gone", now)
		}
	}
}

func (l *Ledger) noteWait(unit decide.Decision, now time.Time) {
	nodes := lo.FilterMap(unit.Members, func(m decide.Member, _ int) (*inventory.Node, bool) { return m.Node, waits(m.Node) })
	known := l.taking(inventory.UIDs(nodes))
	e, waiting := lo.Find(known, func(e *entry) bool { return e.Phase() == v1alpha1.PhaseWaiting && !e.Chosen })
	cause := unit.Cause
	named := slices.ContainsFunc(nodes, func(n *inventory.Node) bool { return n.Named })
	if named {
		cause = decide.CauseScaledDown
	}
	if !waiting {
		// A taint that is about to be lifted has no cause.
		if len(known) > 0 || !named && unit.Step != decide.Close && unit.Step != decide.Start {
			return
		}
		e = l.open(specOf(nodes), now)
		e.Record.Status.Phase = v1alpha1.PhaseWaiting
	}
	for _, n := range nodes {
		if l.byClaim[n.Claim.UID] == nil {
			l.attach(e, n)
		}
	}
	if cause != decide.CauseNone && cause != e.Cause() {
		e.setCause(cause, nodes)
	}
	if !waiting {
		e.notePodsOf(nodes)
	}
}

// Closed says that a Node has been given a closure. It is the ledger's only copy if the annotation is wiped before the
// next inventory.
type Closed struct {
	// Node is as it was before the write.
	Node *inventory.Node
	// ScaledDown means that its static pool has chosen it. Otherwise drift wants it gone.
	ScaledDown bool
	Closure    *marks.Closure
}

func (c Closed) applyTo(l *Ledger, now time.Time) {
	claim := c.Node.Claim.UID
	if l.byClaim[claim] == nil && c.Node.Leaving() {
		return
	}
	if l.byClaim[claim] == nil {
		fellows := l.taking(inventory.UIDs(c.Node.GroupMembers()))
		e, waiting := lo.Find(fellows, func(e *entry) bool { return e.Phase() == v1alpha1.PhaseWaiting && !e.Chosen })
		if !waiting {
			e = l.open(specOf([]*inventory.Node{c.Node}), now)
			e.Record.Status.Phase = v1alpha1.PhaseWaiting
			e.setCause(lo.Ternary(c.ScaledDown, decide.ByScaleDown, decide.ByDrift).CauseFor(c.Node), c.Node.GroupMembers())
		}
		l.attach(e, c.Node)
	}
	e := l.byClaim[claim]
	e.closedOver = lo.CoalesceMapOrEmpty(e.closedOver)
	e.closedOver[claim] = c.Node.Node.ResourceVersion
	e.setClosure(slices.IndexFunc(e.Record.Spec.Nodes, func(node v1alpha1.Node) bool { return node.UID == claim }), c.Closure)
}
