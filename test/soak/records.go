package soak

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// recordsOf returns the NodeRemovals that list a NodeClaim, apart from those that were given up.
func (r *Replay) recordsOf(uid types.UID) []*v1alpha1.NodeRemoval {
	return lo.FilterMap(sets.List(r.recordNames[uid]), func(name string, _ int) (*v1alpha1.NodeRemoval, bool) {
		return r.records[name], r.records[name].Status.Phase != v1alpha1.PhaseGivenUp
	})
}

// committed reports whether a record binds every controller to delete the machine.
func (r *Replay) committed(m *machine) bool {
	return slices.ContainsFunc(r.recordsOf(m.UID), func(record *v1alpha1.NodeRemoval) bool {
		return record.Status.Phase == v1alpha1.PhaseCommitted && record.Status.MustFinish
	})
}

func isRemoved(record *v1alpha1.NodeRemoval) bool {
	return record.Status.Phase == v1alpha1.PhaseRemoved
}

func claimNames(record *v1alpha1.NodeRemoval) []string {
	return lo.Map(record.Spec.Nodes, func(n v1alpha1.Node, _ int) string { return n.NodeClaim })
}

func (r *Replay) applyRecord(record *v1alpha1.NodeRemoval, gone bool) {
	before := lo.FromPtr(r.records[record.Name])
	for _, n := range before.Spec.Nodes {
		r.recordNames[n.UID].Delete(record.Name)
	}
	delete(r.records, record.Name)
	if !gone {
		r.records[record.Name] = record
		for _, n := range record.Spec.Nodes {
			r.recordNames[n.UID] = sets.New(record.Name).Union(r.recordNames[n.UID])
		}
		r.noteRecord(&before, record)
		if p, turn := r.pools[record.Spec.NodePool], record.Status.Turn; p != nil && turn != nil {
			p.turnSince = lo.Latest(p.turnSince, turn.Since.Time)
		}
	}

	listed := slices.Concat(claimNames(&before), claimNames(record))
	machines := where(r.machines, func(m *machine) bool { return slices.Contains(listed, m.Name) })
	for _, m := range machines {
		r.updateLeaving(m)
	}
	for _, m := range machines {
		if r.committed(m) {
			r.checkGroup(m)
			r.checkCommit(m)
		}
	}
	// A finished record is written again when it hands on a rollout's turn, and is judged anew only if it says something new.
	unchanged := isRemoved(&before) && before.Spec.Cause == record.Spec.Cause && slices.Equal(claimNames(&before), claimNames(record))
	if !gone && isRemoved(record) && !unchanged {
		r.checkRemoved(record)
	}
}

func (r *Replay) noteRecord(before, record *v1alpha1.NodeRemoval) {
	describe := func(record *v1alpha1.NodeRemoval) string {
		return strings.TrimSpace(fmt.Sprintln(claimNames(record), record.Spec.Cause, record.Status.Phase, record.Status.Message))
	}
	if describe(record) != describe(before) {
		r.note("record %s: %s", record.Name, describe(record))
	}
	if turn := describeTurn(record.Status.Turn); turn != describeTurn(before.Status.Turn) {
		r.note("record %s of %s carries %s", record.Name, record.Spec.NodePool, turn)
	}
}

func describeTurn(turn *v1alpha1.Turn) string {
	if turn == nil {
		return "no turn"
	}
	return fmt.Sprintf("the turn of %s, size %d, done %d, ended %v", domain{turn.Value, turn.Group}, turn.Size, turn.Done, turn.Ended)
}

// checkRemoved judges a record that says that its nodes have gone.
func (r *Replay) checkRemoved(record *v1alpha1.NodeRemoval) {
	var departed []*machine
	for _, n := range record.Spec.Nodes {
		m := r.departed[n.UID]
		if m == nil {
			r.violate(RecordFalse, "%s says that %s was removed, which has not gone", record.Name, n.NodeClaim)
			continue
		}
		departed = append(departed, m)
		if lo.CountBy(r.recordsOf(n.UID), isRemoved) > 1 {
			r.violate(RecordRepeated, "%s is not the first record of the removal of %s", record.Name, m.Name)
		}
	}
	r.checkCause(record, departed)
}

// unrecorded finds the machines that have gone, and are in no record that passes the test.
func (r *Replay) unrecorded(test func(*v1alpha1.NodeRemoval) bool) []Finding {
	var findings []Finding
	for _, m := range where(r.departed, func(m *machine) bool { return !slices.ContainsFunc(r.recordsOf(m.UID), test) }) {
		findings = append(findings, Finding{RecordMissing, m.Name + " has gone, and no record says so"})
	}
	return findings
}

// unfinishedRecords leaves out the records that only carry a turn, which are no removals.
func (r *Replay) unfinishedRecords() []Finding {
	open := where(r.records, func(record *v1alpha1.NodeRemoval) bool {
		return len(record.Spec.Nodes) > 0 && !record.Status.Phase.Finished()
	})
	return lo.Map(open, func(record *v1alpha1.NodeRemoval, _ int) Finding {
		return Finding{RecordUnfinished, fmt.Sprintf("%s of %v is still %s", record.Name, claimNames(record), record.Status.Phase)}
	})
}
