package model

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/removal"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// This file follows internal/apply/records, and is the API server for NodeRemovals.

// checkPeriod is how often the writer looks for records that somebody has deleted.
const checkPeriod = 30 * time.Second

type recordStore struct {
	stored map[string]*v1alpha1.NodeRemoval
	// last has the last version of each record, also of those that have been deleted or pruned.
	last map[string]*v1alpha1.NodeRemoval
	// deleted names those that a user has ever deleted.
	deleted sets.Set[string]
}

func newRecordStore() recordStore {
	return recordStore{
		stored: map[string]*v1alpha1.NodeRemoval{}, last: map[string]*v1alpha1.NodeRemoval{}, deleted: sets.New[string](),
	}
}

func (s recordStore) list() []*v1alpha1.NodeRemoval { return inOrder(s.stored) }

func inOrder(records map[string]*v1alpha1.NodeRemoval) []*v1alpha1.NodeRemoval {
	return slices.SortedFunc(maps.Values(records), func(a, b *v1alpha1.NodeRemoval) int { return cmp.Compare(a.Name, b.Name) })
}

// fetchWrites and makeWrites are the two halves of the writer's pass, between which a commit can come.
func (c *controller) fetchWrites() {
	c.makeWrites()
	c.recentPlan()
	c.writes = new(c.ledger.Writes(c.now))
}

func (c *controller) makeWrites() {
	writes := c.writes
	if writes == nil {
		return
	}
	c.writes = nil
	// Pruning and looking for lost records bear on no plan, so they are spared a cycle.
	defer func(current bool) { c.current = current }(c.current && len(writes.Records) == 0)
	for _, record := range writes.Records {
		c.store(record)
	}
	for _, name := range writes.Expired {
		delete(c.records.stored, name)
		c.note(RecordPruned, "records", name)
	}
	c.report(removal.Pruned{Deleted: writes.Expired})
	if len(writes.Needed) > 0 && c.now.Sub(c.checkedAt) >= checkPeriod {
		c.checkedAt = c.now
		c.report(removal.Lost{Names: lo.Reject(writes.Needed, func(name string, _ int) bool { return lo.HasKey(c.records.stored, name) })})
	}
}

func (c *controller) storeTurns() {
	c.plan()
	for _, record := range c.ledger.Writes(c.now).Records {
		if record.Status.Turn != nil {
			c.store(record)
		}
	}
}

// commit reports whether the API server is known to have the removal's commitment.
func (c *controller) commit(r removal.Removal) bool {
	record := r.Commitment(c.now)
	for {
		stored := c.store(record)
		c.aimAtCommit()
		if stored == nil {
			return false
		}
		if r.IsCommitment(stored) {
			c.bindTo(stored, false)
			return true
		}
		record.ResourceVersion = stored.ResourceVersion
	}
}

var recordFaults = map[outcome]Happening{refused: RecordRefused, lost: RecordLost, landed: RecordLanded}

// store returns what the API server has afterwards, which after a conflict is another version. It is nil for a failure.
func (c *controller) store(record *v1alpha1.NodeRemoval) *v1alpha1.NodeRemoval {
	result, stored := c.outcomeOf(c.faults.recordsUntil), c.records.stored[record.Name]
	conflicts := stored != nil && stored.ResourceVersion != record.ResourceVersion
	if result.lands() && !conflicts {
		stored = c.put(record)
	}
	c.noteTurn(record, result.lands() && !conflicts)
	c.mayCrash()
	if result != succeeded {
		c.note(recordFaults[result], record.Name)
		c.report(removal.NotStored{Name: record.Name, Refusal: "failed", MayHaveLanded: result != refused})
		return nil
	}
	if conflicts {
		c.note(RecordConflicted, record.Name)
	} else {
		c.bindTo(stored, false)
	}
	c.report(removal.Stored{Record: stored})
	return stored
}

func (c *controller) put(record *v1alpha1.NodeRemoval) *v1alpha1.NodeRemoval {
	stored := record.DeepCopy()
	stored.ResourceVersion = c.next()
	c.records.stored[stored.Name], c.records.last[stored.Name] = stored, stored
	about := append([]string{stored.Name, stored.Spec.Cause}, namesOf(c.machinesOn(stored))...)
	if stored.Status.MustFinish {
		about = append(about, "mustFinish")
	}
	if turn := stored.Status.Turn; turn != nil {
		about = append(about, "turn of", turn.Value, lo.Ternary(turn.Ended == nil, "under way", "ended"))
	}
	c.note(StoredAs(stored.Status.Phase), about...)
	c.checkStored(stored)
	return stored
}

func (w *world) machinesOn(record *v1alpha1.NodeRemoval) []*machine {
	return lo.Map(record.Spec.Nodes, func(node v1alpha1.Node, _ int) *machine { return w.machine(node.UID) })
}
