package loop

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/state"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/fingerprint"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Core builds its candidates for each method before it asks the method anything, which is most of the cost of an idle
// pass. So emptiness and consolidation run only if the decisions give them something new to look at.

// inputs are what those methods would be shown.
type inputs struct {
	// empty and busy are fingerprints of their queues.
	empty, busy fingerprint.Sum
	// changedAt is core's ConsolidationState, or zero while consolidation has no unit to try.
	changedAt time.Time
	// startsEmpty and awaitsVerdict mean that there is work even if nothing has changed.
	startsEmpty, awaitsVerdict bool
}

func inputsOf(decisions *decide.Decisions, cluster *state.Cluster) inputs {
	empty, busy := decisions.Queue(decide.Chance{Method: decide.ByEmptiness}), decisions.Queue(decide.Chance{Method: decide.ByConsolidation})
	f := inputs{empty: fingerprintOf(empty), busy: fingerprintOf(busy), startsEmpty: len(empty.Starts()) > 0}
	if len(busy.Units) > 0 {
		f.changedAt = cluster.ConsolidationState()
	}
	f.awaitsVerdict = slices.ContainsFunc(busy.Units, func(u pack.Unit) bool {
		return busy.Limits.Allow(u) && !decisions.Refused(u[0].Node, decide.ByConsolidation)
	})
	return f
}

func fingerprintOf(q decide.Queue) (sum fingerprint.Sum) {
	type entry struct {
		claim             types.UID
		class             order.Class
		size, budget, cap int
		allowed           bool
		generation        int64
	}
	for _, u := range q.Units {
		sum += fingerprint.Of(entry{
			claim: u[0].Claim.UID, class: u.Last().Rank.Class, size: len(u), allowed: q.Limits.Allow(u),
			budget: q.Limits.Budgets[u.Pool()].Free, cap: q.Limits.Cap.Free, generation: u.Pool().Generation,
		})
	}
	return sum
}

// idle says which methods a pass leaves out.
type idle struct{ emptiness, consolidation bool }

// idleSince takes the inputs of the last pass that came to an end without a command, or nil.
func (f inputs) idleSince(settled *inputs) idle {
	if settled == nil {
		return idle{}
	}
	return idle{
		emptiness:     !f.startsEmpty && f.empty == settled.empty,
		consolidation: !f.awaitsVerdict && f.busy == settled.busy && f.changedAt.Equal(settled.changedAt),
	}
}

// needsTidying reports whether a node has what core's loop takes off those that are in no command, before any method runs.
func needsTidying(cluster *state.Cluster) bool {
	for n := range cluster.Nodes() {
		if n.NodeClaim != nil && inventory.Condition(n.NodeClaim, v1.ConditionTypeDisruptionReason) != nil || n.Node != nil && inventory.HasDisruptedTaint(n.Node) {
			return true
		}
	}
	return false
}
