package removal

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// Ledger is all that is known of removals beyond what the API objects show. It is for one goroutine, which takes it
// through each cycle in this order: Apply for each event, Follow, decide.Decide, Settle, and perhaps Admit.
type Ledger struct {
	// keep is how long a finished record is kept.
	keep time.Duration

	// entries is keyed by the record's name. A finished one stays until it has been stored, or while it carries a turn.
	entries map[string]*entry
	// byClaim has the entry that takes each NodeClaim now.
	byClaim map[types.UID]*entry
	// failedTries has the entry of each NodeClaim whose last removal failed, and will be tried again.
	failedTries map[types.UID]*entry
	// opened counts the entries so far, so that two for one node get different names.
	opened int
	// history has the finished records that need no more writes, the oldest first.
	history []pruneable
	// finished has the records that have got their outcome since the last plan.
	finished []*v1alpha1.NodeRemoval
	// unread is the API server's answer, while it refuses to list the stored records.
	unread string
	// followedSince is the time of the first inventory, whose removals began while nobody was looking.
	followedSince time.Time

	// vanished has the NodeClaims that have gone since the last inventory, and removed those that are on record as gone.
	vanished map[types.UID]Vanished
	removed  recent[types.UID, struct{}]
	// repaired has the NodeClaims that core's legacy repair has deleted lately.
	repaired recent[types.UID, struct{}]
	// ended has the pods that were evicted or deleted lately, by the name of their Node.
	ended recent[string, []endedPod]

	// recordedPools has the UIDs of the pools that had any record at the start.
	recordedPools sets.Set[types.UID]
	ratesLostAt   map[types.UID]time.Time
	// replicas are for the next decision only, which puts them on the turns.
	replicas ReplicasRead

	turns        map[types.UID]*marks.Turn
	reservations reservations
	failures     failures
	jobs         lastJobs
	postponed    postponements
	remarks      remarks
	drains       drains
	refusals     recent[Call, refusal]
}

// entry is a Removal with what only the ledger needs.
type entry struct {
	Removal
	// generation is the NodePool's when the unit was chosen, and surging are the pods that were then planned to surge.
	generation int64
	surging    []types.UID
	// deleting counts our deletes of each NodeClaim that the API server has not refused. The last was at deletingAt.
	deleting   map[types.UID]int
	deletingAt time.Time
	// unseen has the NodeClaims that no inventory has shown yet. The cache may lack one because it is very new.
	unseen sets.Set[types.UID]
	// closedOver has the resource version of each Node that its last closure was written over.
	closedOver map[types.UID]string
	// resumed means that the record began with an earlier try, and restored that the present try began before a restart.
	resumed, restored bool
	// pods has the place of each pod in the record's list, or -1 if the list was full.
	pods map[types.UID]int
	// movable are the pods that were last seen on the nodes, until the commit.
	movable []*corev1.Pod
	// drainDeadlines is keyed by the Node's name, and outlasts the Node.
	drainDeadlines map[string]time.Time
	// rateSpan is that of the pool's max-removal-rate, or zero if it has had none.
	rateSpan time.Duration
	// hurried means that the unit was chosen to be replaced "now".
	hurried bool
	storage
}

// Event is something that has happened, and that no inventory shows.
type Event interface {
	applyTo(l *Ledger, now time.Time)
}

// NewLedger returns an empty Ledger that keeps finished records for so long.
func NewLedger(keep time.Duration) *Ledger {
	return &Ledger{
		keep: keep, entries: map[string]*entry{}, byClaim: map[types.UID]*entry{}, failedTries: map[types.UID]*entry{},
		vanished: map[types.UID]Vanished{}, removed: recent[types.UID, struct{}]{}, ended: recent[string, []endedPod]{},
		repaired: recent[types.UID, struct{}]{}, reservations: reservations{}, failures: newFailures(), remarks: newRemarks(), drains: newDrains(),
		refusals: recent[Call, refusal]{},
	}
}

// Apply takes an event that happened at that time. Call it before reading the inventory, which then shows at least
// what the event speaks of.
func (l *Ledger) Apply(event Event, at time.Time) { event.applyTo(l, at) }

// Records returns copies of the records that bear on an inventory.
func (l *Ledger) Records() []*v1alpha1.NodeRemoval {
	var records []*v1alpha1.NodeRemoval
	for _, e := range l.entries {
		if e.neededForSafety() || e.Record.Status.RatedNodes > 0 || !e.Phase().Finished() && len(e.Record.Status.Replacements) > 0 {
			// The lists of pods can be long, and bear on nothing.
			record := *e.Record
			record.Status.Pods = nil
			records = append(records, record.DeepCopy())
		}
	}
	return records
}

// underWay returns the entries that are not finished, in the order of their names.
func (l *Ledger) underWay() []*entry {
	open := lo.Reject(lo.Values(l.entries), func(e *entry, _ int) bool { return e.Phase().Finished() })
	slices.SortFunc(open, func(a, b *entry) int { return cmp.Compare(a.Record.Name, b.Record.Name) })
	return open
}

// taking returns the entries that take any of the NodeClaims, each once.
func (l *Ledger) taking(claims []types.UID) []*entry {
	return lo.Uniq(lo.Compact(lo.Map(claims, func(claim types.UID, _ int) *entry { return l.byClaim[claim] })))
}

// open adds an entry without a phase. Its record is named after the first node, or else after the pool.
func (l *Ledger) open(spec v1alpha1.NodeRemovalSpec, now time.Time) *entry {
	l.opened++
	first := lo.FirstOr(spec.Nodes, v1alpha1.Node{NodeClaim: spec.NodePool, UID: spec.NodePoolUID})
	hash := fnv.New32a()
	_, _ = fmt.Fprint(hash, first.UID, now.UnixNano(), l.opened)
	name := fmt.Sprintf("%s-%08x", strings.TrimRight(lo.Substring(first.NodeClaim, 0, maxNamePrefix), ".-"), hash.Sum32())
	return l.add(&v1alpha1.NodeRemoval{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec, Status: v1alpha1.NodeRemovalStatus{StartedAt: stamp(now)},
	})
}

// maxNamePrefix leaves room for the suffix within the 253 characters of a name.
const maxNamePrefix = 240

func (l *Ledger) add(record *v1alpha1.NodeRemoval) *entry {
	e := &entry{Removal: Removal{Record: record, Deleted: sets.New[types.UID]()}, deleting: map[types.UID]int{}}
	e.indexPods()
	l.entries[record.Name] = e
	if !e.Phase().Finished() {
		for _, claim := range e.Claims() {
			l.byClaim[claim] = e
		}
	}
	return e
}

// gather returns one entry that takes exactly these nodes. It goes on with the record that one of them has, so that a
// wait and the removal that ends it are one story.
func (l *Ledger) gather(nodes []*inventory.Node, now time.Time) *entry {
	claims := inventory.UIDs(nodes)
	known := l.taking(claims)
	if len(known) == 0 {
		return l.open(specOf(nodes), now)
	}
	e := known[0]
	for _, other := range known[1:] {
		l.detach(other, sets.New(claims...), "The nodes go with their group, under NodeRemoval "+e.Record.Name, now)
	}
	l.detach(e, sets.New(e.Claims()...).Delete(claims...), "", now)
	for _, n := range nodes {
		l.attach(e, n)
	}
	return e
}

func (l *Ledger) attach(e *entry, n *inventory.Node) {
	if l.byClaim[n.Claim.UID] != e {
		e.Record.Spec.Nodes, l.byClaim[n.Claim.UID] = append(e.Record.Spec.Nodes, describeNode(n)), e
	}
}

// detach takes NodeClaims out of an entry. If that would leave none, it gives the entry up with the message.
func (l *Ledger) detach(e *entry, claims sets.Set[types.UID], message string, now time.Time) {
	out, kept := lo.FilterReject(e.Record.Spec.Nodes, func(node v1alpha1.Node, _ int) bool { return claims.Has(node.UID) })
	if len(kept) == 0 {
		l.finish(e, v1alpha1.PhaseGivenUp, message, now)
		return
	}
	for _, node := range out {
		delete(l.byClaim, node.UID)
	}
	e.Record.Spec.Nodes = kept
}

// finish gives an entry its outcome. One that was only chosen has taken no step, and leaves no record,
// unless a write that would commit it may have landed.
func (l *Ledger) finish(e *entry, outcome v1alpha1.Phase, message string, now time.Time) {
	for _, claim := range e.Claims() {
		if l.byClaim[claim] == e {
			delete(l.byClaim, claim)
		}
		if outcome == v1alpha1.PhaseRemoved {
			l.removed.put(claim, struct{}{}, now)
		}
	}
	if e.Phase() == "" && !e.mayHaveLanded {
		delete(l.entries, e.Record.Name)
		return
	}
	e.disown()
	e.settlePods(outcome)
	status := &e.Record.Status
	status.Phase, status.Message, status.FinishedAt, status.MustFinish = outcome, message, new(stamp(now)), false
	l.finished = append(l.finished, e.Record.DeepCopy())
}

// disown forgets the method's part in a removal, and leaves the record.
func (e *entry) disown() {
	e.Removal = Removal{Record: e.Record, Deleted: sets.New[types.UID]()}
	e.deleting, e.unseen, e.surging, e.hurried = map[types.UID]int{}, nil, nil, false
}

// commit puts a removal past recall.
func (l *Ledger) commit(e *entry, at time.Time) {
	if e.Phase() == v1alpha1.PhaseCommitted {
		return
	}
	e.Chosen, e.GivingUp = false, nil
	e.listMovable()
	status := &e.Record.Status
	status.Phase, status.Message, status.CommittedAt = v1alpha1.PhaseCommitted, "", new(stamp(at))
	l.failures.succeeded(e)
}

// stamp has the precision that the API server keeps.
func stamp(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second).UTC()) }

// recent is a map whose entries are forgotten some time after they were last put.
type recent[K comparable, V any] map[K]dated[V]

type dated[V any] struct {
	value V
	at    time.Time
}

func (r recent[K, V]) put(key K, value V, now time.Time) { r[key] = dated[V]{value: value, at: now} }

func (r recent[K, V]) forget(life time.Duration, now time.Time) {
	maps.DeleteFunc(r, func(_ K, d dated[V]) bool { return now.Sub(d.at) > life })
}
