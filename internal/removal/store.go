package removal

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// This file says which records to write and to prune, and takes what comes of that.

// MaxFinished is the most finished records that are kept.
const MaxFinished = 5000

const (
	// briefDelay lets a removal without replacements commit before its first write, and pods share a write.
	briefDelay = 3 * time.Second
	// flapDelay bounds the writes of a removal that is tried again and again.
	flapDelay = 30 * time.Second
	// retryDelay is the time between two tries of a write that fails.
	retryDelay = 10 * time.Second
	// unstoredLife bounds the memory that finished removals take while their records are refused.
	unstoredLife = time.Hour
)

// storage is how an entry's record stands with the API server.
type storage struct {
	// stored is the record as it was last written or read, or nil.
	stored *v1alpha1.NodeRemoval
	// changedAt is when the record was first found to differ from that.
	changedAt time.Time
	// refusal is the answer to the last write, if that failed. The next try is at retryAt.
	refusal string
	retryAt time.Time
	// mayHaveLanded means that the last write failed in a way that leaves open what is stored.
	mayHaveLanded bool
	// mayBeCommitted means that such a write was made while the unit was waiting for its commit.
	mayBeCommitted bool
}

// pruneable stands for a record that is only waiting to be pruned.
type pruneable struct {
	name    string
	at      time.Time
	retryAt time.Time
	// minor means that no machine went: the removal was given up, or the NodeClaim never joined.
	minor bool
}

func pruneableOf(record *v1alpha1.NodeRemoval) pruneable {
	joined := slices.ContainsFunc(record.Spec.Nodes, func(node v1alpha1.Node) bool { return node.Node != "" })
	return pruneable{name: record.Name, at: finishedAt(record), minor: record.Status.Phase == v1alpha1.PhaseGivenUp || !joined}
}

// Writes are what the API server should be told now.
type Writes struct {
	// Records are to be stored. One without a resource version has not been stored before.
	Records []*v1alpha1.NodeRemoval
	// Expired names the records to delete.
	Expired []string
	// Needed names the stored records that safety needs, so that one which somebody has deleted can be written again.
	Needed []string
	// InDoubt is as for Ledger.InDoubt.
	InDoubt sets.Set[types.UID]
}

// Writes returns what is due.
func (l *Ledger) Writes(now time.Time) Writes {
	writes := Writes{Expired: l.expired(now), InDoubt: l.InDoubt()}
	for _, e := range l.due(now) {
		writes.Records = append(writes.Records, e.copyOfRecord())
	}
	for name, e := range l.entries {
		if e.stored != nil && e.neededForSafety() {
			writes.Needed = append(writes.Needed, name)
		}
	}
	return writes
}

// InDoubt returns the NodeClaims that stay, but that the next controller might delete: a commit for them has timed out,
// and has not been overwritten yet.
func (l *Ledger) InDoubt() sets.Set[types.UID] {
	claims := sets.New[types.UID]()
	for _, e := range l.entries {
		if (e.mayBeCommitted || lo.FromPtr(e.stored).Status.MustFinish) && e.Phase() != v1alpha1.PhaseCommitted {
			claims.Insert(e.Claims()...)
		}
	}
	return claims
}

// Commitment returns the record that puts the removal past recall, once it is stored.
func (r Removal) Commitment(now time.Time) *v1alpha1.NodeRemoval {
	record := r.Record.DeepCopy()
	record.Status.Phase, record.Status.MustFinish = v1alpha1.PhaseCommitted, true
	record.Status.Message, record.Status.CommittedAt = "", new(stamp(now))
	return record
}

// IsCommitment reports whether a stored record is the removal's Commitment. That of an earlier choice, whose write timed
// out and landed, is not: the unit may have been chosen again by a method that has yet to ask about its protection.
func (r Removal) IsCommitment(stored *v1alpha1.NodeRemoval) bool {
	status := stored.Status
	return status.MustFinish && status.Phase == v1alpha1.PhaseCommitted && !lo.FromPtr(status.CommittedAt).Time.Before(stamp(r.chosenAt).Time)
}

// copyOfRecord returns the record with its labels, as an update of what is stored.
func (e *entry) copyOfRecord() *v1alpha1.NodeRemoval {
	record := e.Record.DeepCopy()
	if e.stored != nil {
		record.ObjectMeta = *e.stored.ObjectMeta.DeepCopy()
	}
	delete(record.Labels, v1alpha1.InUseLabelKey)
	if !e.Phase().Finished() || record.Status.Turn != nil || record.Status.RatedNodes > 0 {
		metav1.SetMetaDataLabel(&record.ObjectMeta, v1alpha1.InUseLabelKey, "true")
	}
	if record.Spec.NodePool != "" {
		metav1.SetMetaDataLabel(&record.ObjectMeta, v1.NodePoolLabelKey, record.Spec.NodePool)
	}
	return record
}

// neededForSafety reports whether the record holds a commit, a deadline, a request, a turn or a share of a rate.
func (e *entry) neededForSafety() bool {
	named := e.Phase() == v1alpha1.PhaseWaiting && slices.ContainsFunc(e.Record.Spec.Nodes, func(node v1alpha1.Node) bool { return node.Named })
	return e.Record.Status.Turn != nil || e.holdsRate() || named || !e.Phase().Finished() && (e.hasClosure() || e.Record.Status.MustFinish)
}

func (e *entry) hasClosure() bool {
	return slices.ContainsFunc(e.Record.Spec.Nodes, func(node v1alpha1.Node) bool { return node.Closure != nil })
}

func (e *entry) changed() bool {
	return e.stored == nil || e.mayHaveLanded || !equality.Semantic.DeepEqual(e.Record.Spec, e.stored.Spec) ||
		!equality.Semantic.DeepEqual(e.Record.Status, e.stored.Status)
}

func (e *entry) turnChanged() bool {
	return !equality.Semantic.DeepEqual(e.Record.Status.Turn, lo.FromPtr(e.stored).Status.Turn)
}

func (l *Ledger) due(now time.Time) []*entry {
	var due []*entry
	for _, e := range l.entries {
		if e.Phase() == "" || !e.changed() {
			e.changedAt = time.Time{}
			continue
		}
		e.changedAt = lo.CoalesceOrEmpty(e.changedAt, now)
		if !now.Before(e.retryAt) && now.Sub(e.changedAt) >= e.delay() {
			due = append(due, e)
		}
	}
	slices.SortFunc(due, func(a, b *entry) int { return cmp.Compare(a.Record.Name, b.Record.Name) })
	return due
}

// delay is how long a change may wait for others.
func (e *entry) delay() time.Duration {
	status, stored := e.Record.Status, lo.FromPtr(e.stored)
	flapping := (e.resumed || stored.Status.FailedLaunches > 0) && status.CommittedAt == nil && e.stored != nil
	switch {
	case e.turnChanged() || e.stored != nil && !equality.Semantic.DeepEqual(e.Record.Spec.Nodes, stored.Spec.Nodes):
		return 0
	case flapping && !e.mayBeCommitted:
		return flapDelay
	case status.Phase == stored.Status.Phase, status.Phase == v1alpha1.PhaseLaunching && len(status.Replacements) == 0:
		return briefDelay
	case status.Phase == v1alpha1.PhaseWaiting && e.stored == nil && !e.hasClosure():
		// Most nodes that "remove" names go at once.
		return briefDelay
	default:
		return 0
	}
}

// unstored returns the pools that have a commit or a turn which a restart would lose.
func (l *Ledger) unstored() sets.Set[types.UID] {
	pools := sets.New[types.UID]()
	for _, e := range l.entries {
		if e.turnChanged() || e.Record.Status.MustFinish && !lo.FromPtr(e.stored).Status.MustFinish {
			pools.Insert(e.Record.Spec.NodePoolUID)
		}
	}
	return pools
}

// retire moves to the history the finished entries that need no more writes.
func (l *Ledger) retire(now time.Time) {
	before := len(l.history)
	for name, e := range l.entries {
		if !e.Phase().Finished() || e.Record.Status.Turn != nil || e.Record.Status.RatedNodes > 0 {
			continue
		}
		age := now.Sub(finishedAt(e.Record))
		mayResume := len(e.Record.Spec.Nodes) > 0 && l.failedTries[e.Record.Spec.Nodes[0].UID] == e && age < failureLife
		if mayResume || e.changed() && (e.refusal == "" || e.mayBeCommitted || age < unstoredLife) {
			continue
		}
		l.forgetFailedTry(e)
		delete(l.entries, name)
		if e.stored != nil {
			l.history = append(l.history, pruneableOf(e.Record))
		}
	}
	if len(l.history) > before {
		l.sortHistory()
	}
}

func (l *Ledger) sortHistory() {
	slices.SortFunc(l.history, func(a, b pruneable) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.name, b.name)) })
}

func finishedAt(record *v1alpha1.NodeRemoval) time.Time {
	return cmp.Or(record.Status.FinishedAt, &record.CreationTimestamp).Time
}

// expired names the records that are too old, and then as many as exceed the limit. Of those the minor ones go first, so
// that a night of failing launches does not push out the removals that an operator will ask about.
func (l *Ledger) expired(now time.Time) []string {
	old, _ := slices.BinarySearchFunc(l.history, now, func(f pruneable, now time.Time) int {
		return lo.Ternary(now.Sub(f.at) >= l.keep, -1, 1)
	})
	expired := l.history[:old:old]
	if excess := len(l.history) - old - MaxFinished; excess > 0 {
		minor, others := lo.FilterReject(l.history[old:], func(f pruneable, _ int) bool { return f.minor })
		expired = append(expired, append(minor, others...)[:excess]...)
	}
	return lo.FilterMap(expired, func(f pruneable, _ int) (string, bool) { return f.name, !now.Before(f.retryAt) })
}

// Restored gives the ledger the records that an earlier run has stored.
type Restored struct{ Records []*v1alpha1.NodeRemoval }

func (r Restored) applyTo(l *Ledger, now time.Time) {
	l.unread = ""
	l.history = nil
	l.recordedPools = sets.New(lo.Map(r.Records, func(record *v1alpha1.NodeRemoval, _ int) types.UID { return record.Spec.NodePoolUID })...)
	// Of two records for one node, the one that has come further counts.
	records := slices.SortedFunc(slices.Values(r.Records), func(a, b *v1alpha1.NodeRemoval) int {
		return cmp.Or(lo.FromPtr(b.Status.CommittedAt).Compare(lo.FromPtr(a.Status.CommittedAt).Time),
			b.Status.StartedAt.Compare(a.Status.StartedAt.Time), cmp.Compare(a.Name, b.Name))
	})
	for _, record := range records {
		if record.Status.Phase == v1alpha1.PhaseRemoved {
			for _, node := range record.Spec.Nodes {
				l.removed.put(node.UID, struct{}{}, now)
			}
		}
	}
	for _, record := range records {
		switch {
		case l.entries[record.Name] != nil:
		case record.Status.Phase.Finished() && record.Status.Turn == nil && record.Status.RatedNodes == 0:
			l.history = append(l.history, pruneableOf(record))
		default:
			l.restore(record, now)
		}
	}
	l.sortHistory()
}

func (l *Ledger) restore(stored *v1alpha1.NodeRemoval, now time.Time) {
	record := &v1alpha1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Name: stored.Name}, Spec: *stored.Spec.DeepCopy(), Status: *stored.Status.DeepCopy()}
	status := &record.Status
	status.MustFinish = status.MustFinish && status.Phase == v1alpha1.PhaseCommitted
	if status.Turn != nil {
		// If the records could not be read at first, the decisions since have not known of this turn.
		l.turns = lo.OmitByKeys(l.turns, []types.UID{record.Spec.NodePoolUID})
	}
	if !status.Phase.Finished() {
		record.Spec.Nodes = lo.UniqBy(record.Spec.Nodes, func(node v1alpha1.Node) types.UID { return node.UID })
		free := lo.Reject(record.Spec.Nodes, func(node v1alpha1.Node, _ int) bool {
			return l.byClaim[node.UID] != nil || lo.HasKey(l.removed, node.UID)
		})
		if len(free) > 0 {
			record.Spec.Nodes = free
		} else {
			status.Phase, status.MustFinish, status.FinishedAt = v1alpha1.PhaseGivenUp, false, new(stamp(now))
			status.Message = "Another NodeRemoval tells what became of the nodes"
		}
	}
	e := l.add(record)
	e.stored, e.restored = stored, !status.Phase.Finished() && status.Phase != v1alpha1.PhaseWaiting
	if status.MustFinish {
		e.unseen, e.chosenAt = sets.New(e.Claims()...), now
	}
}

// NotRestored says that the API server refuses to list the records.
type NotRestored struct{ Refusal string }

func (n NotRestored) applyTo(l *Ledger, _ time.Time) { l.unread = n.Refusal }

// Stored says that the API server has this record. If it is a Commitment, its removal is past recall from now on.
type Stored struct{ Record *v1alpha1.NodeRemoval }

func (s Stored) applyTo(l *Ledger, now time.Time) {
	e := l.entries[s.Record.Name]
	if e == nil {
		// A choice was released while its commit was under way, which has landed all the same.
		if s.Record.Status.MustFinish {
			l.restore(s.Record, now)
		}
		return
	}
	e.storage = storage{stored: s.Record}
	prices := lo.SliceToMap(s.Record.Spec.Nodes, func(node v1alpha1.Node) (types.UID, string) { return node.UID, node.PricePerHour })
	for i, node := range e.Record.Spec.Nodes {
		e.Record.Spec.Nodes[i].PricePerHour = cmp.Or(node.PricePerHour, prices[node.UID])
	}
	if e.mustRecord && e.IsCommitment(s.Record) {
		l.commit(e, s.Record.Status.CommittedAt.Time)
		e.Record.Status.MustFinish = true
	}
}

// NotStored says that the write of a record has failed.
type NotStored struct {
	Name, Refusal string
	// MayHaveLanded is true after a timeout, for example.
	MayHaveLanded bool
}

func (n NotStored) applyTo(l *Ledger, now time.Time) {
	if e := l.entries[n.Name]; e != nil {
		e.refusal, e.retryAt = sameCause(e.refusal, n.Refusal), now.Add(retryDelay)
		e.mayHaveLanded = e.mayHaveLanded || n.MayHaveLanded
		e.mayBeCommitted = e.mayBeCommitted || n.MayHaveLanded && e.mustRecord
		// For as long as the record of a refused try is refused too, another try would be in vain.
		for _, claim := range e.Claims() {
			if call := (Call{Verb: Recording, Target: string(claim)}); lo.HasKey(l.refusals, call) {
				l.refusals.put(call, l.refusals[call].value, now)
			}
		}
	}
}

// Lost says that somebody has deleted these records.
type Lost struct{ Names []string }

func (lost Lost) applyTo(l *Ledger, _ time.Time) {
	for _, name := range lost.Names {
		if e := l.entries[name]; e != nil {
			e.storage = storage{}
		}
	}
}

// Pruned says which of the expired records have been deleted, and which could not be.
type Pruned struct{ Deleted, Refused []string }

func (p Pruned) applyTo(l *Ledger, now time.Time) {
	deleted, refused := sets.New(p.Deleted...), sets.New(p.Refused...)
	l.history = slices.DeleteFunc(l.history, func(f pruneable) bool { return deleted.Has(f.name) })
	for i, f := range l.history {
		if refused.Has(f.name) {
			l.history[i].retryAt = now.Add(unstoredLife)
		}
	}
}
