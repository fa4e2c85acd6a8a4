package removal

import (
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Whatever is about to delete a node asks here whether its surges are done. The surge controller takes the attempts
// that are open, does their writes, and reports back.

// attempt is guarded by the Tracker's lock.
type attempt struct {
	surge.Attempt
	step surge.Step
	// endedAt is when the step stopped being Wait.
	endedAt time.Time
}

// OpenAttempt is an attempt that waits, with those of its nodes that have not been deleted.
type OpenAttempt struct {
	surge.Attempt
	Nodes []*inventory.Node

	stored *attempt
}

// SurgeAsked delivers a value when an attempt has been asked for, so that the controller need not poll.
func (t *Tracker) SurgeAsked() <-chan struct{} { return t.surgeAsked }

func (t *Tracker) askForSurge() {
	select {
	case t.surgeAsked <- struct{}{}:
	default:
	}
}

// SurgeCommand returns the step for the NodeClaims of one command, and begins their attempt if it is the first call.
func (t *Tracker) SurgeCommand(claims []types.UID, now time.Time) surge.Step {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, claim := range claims {
		if a := t.attempts[claim]; a != nil {
			return a.step
		}
	}
	a := &attempt{Attempt: surge.Attempt{Claims: claims, Since: now, Expected: sets.New[types.UID]()}}
	for _, claim := range claims {
		if r := t.removals[claim]; r != nil {
			a.Expected.Insert(r.surging...)
			t.attempts[claim] = a
		}
	}
	// A removal is forgotten once its nodes are deleted.
	if !slices.ContainsFunc(claims, func(claim types.UID) bool { return t.attempts[claim] != nil }) {
		return surge.Proceed
	}
	t.askForSurge()
	return surge.Wait
}

// SurgeCommitted returns the step for a NodeClaim that is on its pool's record of those that are going.
func (t *Tracker) SurgeCommitted(claim types.UID) surge.Step {
	t.mu.Lock()
	defer t.mu.Unlock()
	if a := t.attempts[claim]; a != nil {
		return a.step
	}
	t.askForSurge()
	return surge.Wait
}

// OpenAttempts returns those that wait, and the nodes of all attempts, ended or not. It first begins one for each
// committed unit that has none, which also resumes a static pool's after a restart.
func (t *Tracker) OpenAttempts(inv *inventory.Inventory) (open []OpenAttempt, followed sets.Set[*inventory.Node]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	committed := lo.Filter(inv.Nodes, func(n *inventory.Node, _ int) bool {
		return inv.Keys.Surge && n.Committed && !n.Deleting && t.attempts[n.Claim.UID] == nil
	})
	for _, unit := range lo.PartitionBy(committed, func(n *inventory.Node) [2]string {
		return [2]string{n.Pool.Name, lo.CoalesceOrEmpty(n.Pool.GroupName(n), string(n.Claim.UID))}
	}) {
		a := &attempt{Attempt: surge.Attempt{Claims: inventory.UIDs(unit), Since: inv.Now, MustGo: true, Expected: sets.New[types.UID]()}}
		for _, n := range unit {
			t.attempts[n.Claim.UID] = a
			for _, s := range slices.Concat(n.SurgesIn(inventory.SurgePlanned), n.ReleasedSurges()) {
				a.Expected.Insert(s.Pod.UID)
			}
		}
	}
	followed = sets.New[*inventory.Node]()
	for a, nodes := range t.nodesByAttempt(inv) {
		if followed.Insert(nodes...); a.step == surge.Wait {
			open = append(open, OpenAttempt{Attempt: a.Attempt, Nodes: lo.Reject(nodes, func(n *inventory.Node, _ int) bool { return n.Deleting }), stored: a})
		}
	}
	return open, followed
}

// ReportSurge notes what has come of an open attempt. The refusal is as in surge.Attempt.
func (t *Tracker) ReportSurge(open OpenAttempt, step surge.Step, refusal string, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	open.stored.step, open.stored.Refusal, open.stored.endedAt = step, refusal, now
}

// nodesByAttempt has only the nodes that are leaving. The inventory may be from before an attempt's command began.
func (t *Tracker) nodesByAttempt(inv *inventory.Inventory) map[*attempt][]*inventory.Node {
	nodes := map[*attempt][]*inventory.Node{}
	for _, n := range inv.Nodes {
		if a := t.attempts[n.Claim.UID]; a != nil && n.Leaving() {
			nodes[a] = append(nodes[a], n)
		}
	}
	return nodes
}

// followSurges forgets the attempts of nodes that have gone or been given back, and writes the others into what is observed.
func (t *Tracker) followSurges(inv *inventory.Inventory, observed map[types.UID]decide.ObservedNode) {
	if len(t.attempts) == 0 {
		return
	}
	byAttempt := t.nodesByAttempt(inv)
	leaving := sets.New(inventory.UIDs(lo.Flatten(lo.Values(byAttempt)))...)
	maps.DeleteFunc(t.attempts, func(claim types.UID, _ *attempt) bool { return !leaving.Has(claim) })
	for a, nodes := range byAttempt {
		seen := decide.ObservedSurge{WaitedUntil: a.endedAt}
		if a.step == surge.Wait {
			seen = decide.ObservedSurge{Attempt: a.Attempt, Nodes: nodes, WaitedUntil: inv.Now}
		}
		for _, n := range nodes {
			node := observed[n.Claim.UID]
			node.Surge = seen
			observed[n.Claim.UID] = node
		}
	}
}
