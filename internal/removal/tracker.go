// Package removal follows each removal from the decision to the delete, and remembers what the next decision needs to
// know of that: the places taken under the cap, the holds, and the launches that have failed.
//
//	Reserve ──> reserved ──Prepare──> preparing ──Commit──> committed ──> finished
//	               │                      │
//	            Release                   └──> abandoned, and its pool backs off
//
// A removal is finished once all its nodes are deleted, and abandoned once core has given them back. Both are read off
// the inventory, as is every removal that somebody else began, so a restart loses nothing but holds and back-offs.
package removal

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// reservationLife ends the reservation of a removal that failed and is no longer wanted.
const reservationLife = 2 * time.Minute

type state int

const (
	// reserved has a place under the cap, though the inventory may not show it as leaving yet.
	reserved state = iota
	// preparing has been handed to core's queue, which waits for its replacements.
	preparing
	// committed is past recall.
	committed
)

// removal is one unit on its way out.
type removal struct {
	decide.PoolMethod
	claims []types.UID
	// counts are made when the unit is chosen, since draining changes a node's tier.
	counts []Count
	// generation is the NodePool's at that time.
	generation int64
	// surging are the pods that were then planned to surge.
	surging []types.UID

	// The Tracker's lock guards these.
	state      state
	reservedAt time.Time
	// replacements names the NodeClaims launched for it. A name is empty if creating that one failed.
	replacements []string
	// calledOff means that nothing asks for the removal any more, so that its end is no failure.
	calledOff bool

	// committing makes the deletes of a group's members wait for one commit, and holds up no other unit's.
	committing sync.Mutex
}

// Tracker is shared by all controllers that remove, taint or explain nodes.
type Tracker struct {
	load    func(context.Context) (*inventory.Inventory, error)
	observe func(*inventory.Inventory) map[types.UID]decide.ObservedNode

	// deciding is held from the reading of an inventory until its decisions have been noted. An inventory from before
	// a removal began would otherwise be taken to show that it was abandoned.
	deciding sync.Mutex
	holds    holds
	jobs     lastJobs
	// turns are those of the last decision. They outlast a tool that rewrites the NodePools' annotations.
	turns map[types.UID]*marks.Turn
	// saving keeps an older turn from being written after a newer one.
	saving sync.Mutex

	mu sync.Mutex
	// removals has an entry for each NodeClaim of each removal.
	removals map[types.UID]*removal
	failures failures
	// scaledDown has the time at which a static pool last tried to delete each NodeClaim.
	scaledDown map[types.UID]time.Time
	// attempts has an entry for each NodeClaim of each attempt to surge.
	attempts map[types.UID]*attempt

	surgeAsked chan struct{}
}

// NewTracker takes a function that reads the cluster, and one that adds what core knows of its nodes.
func NewTracker(
	load func(context.Context) (*inventory.Inventory, error), observe func(*inventory.Inventory) map[types.UID]decide.ObservedNode,
) *Tracker {
	return &Tracker{
		load: load, observe: observe, holds: holds{}, removals: map[types.UID]*removal{}, failures: newFailures(), scaledDown: map[types.UID]time.Time{},
		attempts: map[types.UID]*attempt{}, surgeAsked: make(chan struct{}, 1),
	}
}

// Decide reads the cluster and decides. To act on the result takes Reserve.
func (t *Tracker) Decide(ctx context.Context) (*decide.Decisions, error) {
	t.deciding.Lock()
	defer t.deciding.Unlock()
	return t.decide(ctx, false)
}

// Reserve lets one caller at a time choose units from fresh decisions, which count the places that others have reserved.
func (t *Tracker) Reserve(ctx context.Context, method decide.Method, choose func(*decide.Decisions) []pack.Unit) ([]pack.Unit, error) {
	t.deciding.Lock()
	defer t.deciding.Unlock()
	decisions, err := t.decide(ctx, true)
	if err != nil {
		return nil, err
	}
	chosen := choose(decisions)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, u := range chosen {
		r := &removal{PoolMethod: decide.PoolMethod{Pool: u.Pool().Name, Method: method}, generation: u.Pool().Generation, reservedAt: decisions.Inventory.Now}
		for _, member := range u {
			r.claims, r.counts = append(r.claims, member.Claim.UID), append(r.counts, CountOf(member.Node, method))
			for _, s := range member.SurgesIn(inventory.SurgePlanned) {
				r.surging = append(r.surging, s.Pod.UID)
			}
			t.removals[member.Claim.UID] = r
			delete(t.attempts, member.Claim.UID)
		}
		t.holds.served(r.claims)
	}
	return chosen, nil
}

func (t *Tracker) decide(ctx context.Context, countReserved bool) (*decide.Decisions, error) {
	inv, err := t.load(ctx)
	if err != nil {
		return nil, err
	}
	observed := t.advance(inv, t.observe(inv))
	if !countReserved {
		observed.Starting = nil
	}
	t.jobs = t.jobs.follow(inv, observed.Nodes)
	observed.MayReserve = func(limit decide.Limit) bool { return t.holds.allow(limit, inv.Now) }
	observed.Turns = t.turns
	decisions := decide.Decide(inv, observed)
	t.turns = decisions.Turns
	t.holds.note(decisions.Reservations, inv.Now)
	return decisions, nil
}

// advance ends the removals that the inventory shows to be finished or abandoned, and reports on the others.
func (t *Tracker) advance(inv *inventory.Inventory, nodes map[types.UID]decide.ObservedNode) decide.Observed {
	t.mu.Lock()
	defer t.mu.Unlock()
	observed := decide.Observed{Nodes: lo.CoalesceMapOrEmpty(nodes), Starting: sets.New[types.UID]()}
	maps.DeleteFunc(t.scaledDown, func(_ types.UID, at time.Time) bool { return inv.Now.Sub(at) > reservationLife })
	undeleted := map[*removal][]*inventory.Node{}
	for _, n := range inv.Nodes {
		if r := t.removals[n.Claim.UID]; r != nil && !n.Deleting {
			undeleted[r] = append(undeleted[r], n)
		}
		if n.Deleting && lo.HasKey(t.scaledDown, n.Claim.UID) {
			node := observed.Nodes[n.Claim.UID]
			node.RemovedBy = decide.ByScaleDown
			observed.Nodes[n.Claim.UID] = node
		}
		if launchError := n.LaunchError(); launchError != "" {
			t.failures.launchFailed(n.Claim.Name, launchError, inv.Now)
		}
	}
	for _, r := range lo.UniqValues(t.removals) {
		leaving, staying := lo.FilterReject(undeleted[r], func(n *inventory.Node, _ int) bool { return n.Leaving() })
		switch {
		case len(undeleted[r]) == 0, r.state == reserved && inv.Now.Sub(r.reservedAt) > reservationLife:
			t.forget(r)
		case r.state == reserved:
			observed.Starting.Insert(inventory.UIDs(staying)...)
			for _, n := range undeleted[r] {
				node := observed.Nodes[n.Claim.UID]
				node.ReservedBy = r.Method
				observed.Nodes[n.Claim.UID] = node
			}
		case len(leaving) == 0:
			t.forget(r)
			t.failures.abandoned(r, inv)
		default:
			t.failures.underWay(r, inv)
			for _, n := range leaving {
				node := observed.Nodes[n.Claim.UID]
				node.Replacements, node.RemovedBy = r.replacements, r.Method
				observed.Nodes[n.Claim.UID] = node
			}
		}
	}
	t.followSurges(inv, observed.Nodes)
	observed.Failures = t.failures.current(inv)
	return observed
}

func (t *Tracker) forget(r *removal) {
	for _, claim := range r.claims {
		if t.removals[claim] == r {
			delete(t.removals, claim)
		}
	}
}

// Prepare says that core has had its chance to start a command for the NodeClaims, with these replacements. From now
// on only the inventory tells whether they are leaving.
func (t *Tracker) Prepare(claims []types.UID, replacements []string) {
	t.deciding.Lock()
	defer t.deciding.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, claim := range claims {
		if r := t.removals[claim]; r != nil && r.state == reserved {
			r.state, r.replacements = preparing, replacements
		}
	}
}

// Release gives back the places that a method has reserved for NodeClaims, where it knows that they are not leaving.
func (t *Tracker) Release(method decide.Method, claims []types.UID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, claim := range claims {
		if r := t.removals[claim]; r != nil && r.state == reserved && r.Method == method {
			t.forget(r)
		}
	}
}

// ScalingDown notes that a static pool is about to delete the NodeClaim, which would look like a user's delete. By the
// time that this is forgotten, the NodeClaim's conditions say so.
func (t *Tracker) ScalingDown(claim types.UID, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.scaledDown[claim] = now
}

// LaunchFailed notes the error of a NodeClaim that core deletes at once, as it does when the cloud has no capacity.
func (t *Tracker) LaunchFailed(claimName, launchError string, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failures.launchFailed(claimName, launchError, now)
}
