package model

import (
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// This file checks the records against what really happened.

// mayClaim lets Karpenter's cause be on record, whoever deletes the machine first. After a commit, the machine would have
// gone anyway. After a delete that was not refused, nothing tells whose delete the API server took.
func (m *machine) mayClaim() { m.rivals = append(m.rivals, m.choice.cause) }

// checkStored is for a record that has just reached the API server.
func (c *controller) checkStored(record *v1alpha1.NodeRemoval) {
	for _, m := range c.machinesOn(record) {
		switch {
		case record.Status.Phase == v1alpha1.PhaseRemoved && !m.gone():
			c.fail(OneRecord, m.name, "still exists, but %s says Removed", record.Name)
		case record.Status.MustFinish && m.choice.committedIn == "":
			m.choice.committedIn = record.Name
			m.mayClaim()
			if m.undeleted() {
				c.checkPastRecall(m)
			}
			if len(record.Spec.Nodes) > 1 {
				c.note(GroupCommitted, m.name)
			}
		case !record.Status.MustFinish && m.choice.committedIn == record.Name && !m.choice.bound:
			// A commit that had timed out has been taken back.
			m.choice.committedIn = ""
		}
	}
}

// bindTo notes that a controller has learned of a record.
func (w *world) bindTo(record *v1alpha1.NodeRemoval, inherited bool) {
	if !record.Status.MustFinish {
		return
	}
	for _, m := range w.machinesOn(record) {
		m.choice.bound, m.choice.inherited, m.choice.committedIn = true, m.choice.inherited || inherited, record.Name
	}
}

// noteRestart works out what a new controller can know.
func (w *world) noteRestart() {
	phases := map[*machine][]v1alpha1.Phase{}
	for _, m := range w.machines {
		if name := m.choice.committedIn; name != "" && !lo.FromPtr(w.records.stored[name]).Status.MustFinish {
			// Only the record said that the machine must go. That excuses nothing unless somebody has deleted it.
			m.choice.commitLost = w.records.deleted.Has(name)
			m.choice.bound, m.choice.committedIn = false, ""
		}
	}
	for _, record := range w.records.list() {
		w.bindTo(record, true)
		for _, m := range w.machinesOn(record) {
			phases[m] = append(phases[m], record.Status.Phase)
		}
	}
	recorded := w.removedIn()
	for _, m := range w.byName {
		if m.deleted() && len(recorded[m]) == 0 {
			m.noteUnknowable(phases[m])
		}
	}
	for _, p := range w.pools {
		// Where the turn's write has failed or its record has been deleted, no record tells of the pause. The product then
		// goes by the nodes' conditions, which the model does not write.
		if p.turnUnstored {
			p.lastReplaced = nil
			w.forgetLosses(p)
			for _, m := range w.machinesOf(p, (*machine).deleted) {
				m.choice.forgotten = true
			}
		}
	}
	w.forgetRates()
}

// noteUnknowable takes the phases of the stored records of a deleted machine, at a restart.
func (m *machine) noteUnknowable(phases []v1alpha1.Phase) {
	// A machine that has gone without an open record has left nothing to read.
	if m.gone() && lo.EveryBy(phases, v1alpha1.Phase.Finished) {
		m.recordUnknowable = true
	}
	// Until a record says Committed, only the NodeClaim can tell who deleted it. It does so for expiry, and for core's
	// methods while it has their reason. A user's delete looks just like those, or like that of a static pool.
	if !slices.Contains(phases, v1alpha1.PhaseCommitted) && (m.gone() || m.shownCause() != m.takenBy) {
		m.causeUnknowable = true
	}
}

// shownCause is what the NodeClaim of a deleted machine tells. A request has core's reason for drift.
func (m *machine) shownCause() decide.Cause {
	reason := decide.Cause(lo.FromPtr(inventory.Condition(m.claim, v1.ConditionTypeDisruptionReason)).Reason)
	requested := lo.HasKey(m.claim.Annotations, apis.ReplaceAnnotationKey) && !inventory.IsTrue(m.claim, v1.ConditionTypeDrifted)
	switch {
	case m.takenBy == decide.CauseExpired:
		return m.takenBy
	case reason == decide.CauseDrifted && requested:
		return decide.CauseRequested
	default:
		return reason
	}
}

// removedIn returns the records with phase Removed that list each machine.
func (w *world) removedIn() map[*machine][]*v1alpha1.NodeRemoval {
	found := map[*machine][]*v1alpha1.NodeRemoval{}
	for _, record := range w.records.last {
		if record.Status.Phase == v1alpha1.PhaseRemoved {
			for _, m := range w.machinesOn(record) {
				found[m] = append(found[m], record)
			}
		}
	}
	return found
}

func (w *world) removals() int {
	return lo.CountBy(lo.Values(w.records.last), func(r *v1alpha1.NodeRemoval) bool {
		return r.Status.Phase == v1alpha1.PhaseRemoved && len(r.Spec.Nodes) > 0
	})
}

// checkHistory is for the end of a run.
func (w *world) checkHistory() {
	recorded := w.removedIn()
	for _, name := range slices.Sorted(maps.Keys(w.byName)) {
		m := w.byName[name]
		switch records := recorded[m]; {
		case !m.gone() || len(records) == 0 && m.recordUnknowable:
		case len(records) != 1:
			w.fail(OneRecord, name, "is in %d", len(records))
		case !m.causeUnknowable && !m.mayBeRecordedAs(decide.Cause(records[0].Spec.Cause)):
			w.fail(TrueCause, name, "was taken as %s, but %s says %s", m.takenBy, records[0].Name, records[0].Spec.Cause)
		}
		if m.undeleted() && m.choice.bound {
			w.fail(GroupsWhole, name, "was committed, but is still there")
		}
		for _, other := range m.fellows() {
			if byKarpenter(m.takenBy) && !other.choice.commitLost && !happenedBefore(other.deletedAt, m.deletedAt.Add(groupSpread)) {
				w.fail(GroupsWhole, name, "has gone without %s", other.name)
			}
		}
	}
}

// groupSpread outlasts any run of crashes, failed deletes and surges between the deletes of a group's members.
const groupSpread = 3 * time.Minute

func (m *machine) mayBeRecordedAs(cause decide.Cause) bool {
	// A machine that is deleted when it is due to expire was due in two ways.
	after := m.claim.Spec.ExpireAfter.Duration
	expired := after != nil && inventory.Passed(m.claim.CreationTimestamp.Add(*after), m.deletedAt)
	return cause == m.takenBy || slices.Contains(m.rivals, cause) || expired && cause == decide.CauseExpired
}
