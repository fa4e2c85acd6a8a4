// Package removal has the ledger of the removals that are under way, and Next, which says what each should do now. It is
// pure: it has no client, mutex or clock. The engine owns the one Ledger, and designs/removal.md has the reasons.
package removal

import (
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// Removal is one unit on its way out: a single node, or a whole group.
type Removal struct {
	// Record is what outlasts a restart. Its phase is empty for as long as the unit has only been chosen.
	Record *v1alpha1.NodeRemoval
	// Method has chosen the unit. It is zero while the unit is only closed, and where somebody else removes it.
	Method decide.Method
	// Chosen means that the unit has its places under the cap, and that its method has not acted on it yet.
	Chosen bool
	// Counts are made when the unit is chosen, since draining changes a node's tier.
	Counts []Count
	// Command has the NodeClaims of all the units that one of core's commands takes.
	Command []types.UID
	// Hosts names the booting NodeClaims, beside the unit's own replacements, that its pods would move to.
	Hosts []string
	// Surge is nil until the unit's pods need their successors. The units of one command share it.
	Surge *Surge
	// Deleted has the NodeClaims that the API server has agreed to delete, which the inventory shows a moment later.
	Deleted sets.Set[types.UID]
	// Action is what Next has said in the plan's cycle, of a removal that core has started or that must be finished.
	Action Action
	// GivingUp is what Next has given the removal up for. It stands until core has given the nodes back.
	GivingUp []decide.Blocker

	chosenAt time.Time
	// mustRecord means that no node may be deleted before the record says that all must be.
	mustRecord bool
	// refusedLaunch is Started.Refusal.
	refusedLaunch string
	// lostMember means that a node of the group has gone by other means.
	lostMember bool
}

// Phase is the phase of the removal's record.
func (r Removal) Phase() v1alpha1.Phase { return r.Record.Status.Phase }

// Cause is the cause in the removal's record.
func (r Removal) Cause() decide.Cause { return decide.Cause(r.Record.Spec.Cause) }

// Claims lists the unit's NodeClaims.
func (r Removal) Claims() []types.UID {
	return lo.Map(r.Record.Spec.Nodes, func(node v1alpha1.Node, _ int) types.UID { return node.UID })
}

// Started reports whether core's queue has a command for the unit, and may still give it up.
func (r Removal) Started() bool {
	return r.Method != 0 && !r.Chosen && r.Phase() != v1alpha1.PhaseCommitted
}

// awaited names all the NodeClaims that must be ready before the unit goes.
func (r Removal) awaited() []string { return slices.Concat(r.Record.Status.Replacements, r.Hosts) }

// Work is a kind of work that a plan can have for a writer.
type Work int

// The kinds of work.
const (
	WriteRecords Work = iota
	FinishRemovals
	AdvanceSurges
	ReadReplicas
)

// Plan is the outcome of one cycle. Nothing changes it once it has been made.
type Plan struct {
	*decide.Decisions
	// Removals are those that are under way, in the order of their records' names.
	Removals []Removal
	// ToFinish are the nodes that are to be deleted now, because their removal is on record as having to be finished.
	ToFinish []*inventory.Node
	// Finished are the records of the removals that have ended since the last plan.
	Finished []*v1alpha1.NodeRemoval
	// HeldEvictions are the pods that wait for a successor, or whose eviction would take the room that one has made.
	HeldEvictions sets.Set[types.UID]
	// Due says which writers have work.
	Due sets.Set[Work]

	byClaim map[types.UID]int
	// unstored has the UIDs of the pools that have a commit or a turn which is not on record yet.
	unstored sets.Set[types.UID]
}

// Of returns the removal that takes a NodeClaim, if there is one.
func (p *Plan) Of(claim types.UID) (Removal, bool) {
	if i, found := p.byClaim[claim]; found {
		return p.Removals[i], true
	}
	return Removal{}, false
}

// TakenOver reports whether all that an earlier release kept on the NodePool is now stored elsewhere.
func (p *Plan) TakenOver(pool *inventory.Pool) bool {
	return !p.unstored.Has(pool.UID) && !slices.ContainsFunc(pool.Nodes, func(n *inventory.Node) bool {
		return n.Named && !n.Deleting && n.Request == nil
	})
}
