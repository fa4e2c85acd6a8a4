package removal

import (
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// Surge is one attempt to give pods their successors: for all the units of one of core's commands, or for one unit that
// must be finished.
type Surge struct {
	surge.Attempt
	Step surge.Step
	// Failure says why the step is Undo.
	Failure string
	// endedAt is when the step stopped being Wait.
	endedAt time.Time
}

// Nodes returns those of the attempt's nodes that are leaving and have not been deleted.
func (s *Surge) Nodes(d *decide.Decisions) []*inventory.Node {
	return lo.Filter(undeleted(s.Claims, d), func(n *inventory.Node, _ int) bool { return n.Leaving() })
}

// Surged says what has come of an attempt so far. Refusal is as in surge.Attempt.
type Surged struct {
	Attempt surge.Attempt
	Step    surge.Step
	Refusal string
	Failure string
}

func (s Surged) applyTo(l *Ledger, now time.Time) {
	for _, e := range l.taking(s.Attempt.Claims) {
		// The report may be of an earlier attempt for the same nodes.
		if e.Surge != nil && e.Surge.Step == surge.Wait && e.Surge.Since.Equal(s.Attempt.Since) {
			e.Surge.Step, e.Surge.Refusal, e.Surge.Failure, e.Surge.endedAt = s.Step, s.Refusal, s.Failure, now
		}
	}
}

// beginSurges begins an attempt for each command whose replacements are ready, and for each unit that must be finished,
// which also resumes one after a restart.
func (l *Ledger) beginSurges(s sight) {
	if !s.Keys.Surge {
		return
	}
	looked := sets.New[*entry]()
	for _, e := range l.underWay() {
		switch {
		case e.Surge != nil || looked.Has(e):
		case e.Record.Status.MustFinish:
			beginSurge([]*entry{e}, true, s)
		case e.Started() && e.replacementsReady(func(name string) *inventory.Node { return s.byName()[name] }):
			together := lo.Filter(l.taking(e.Command), func(other *entry, _ int) bool { return other.Started() })
			looked.Insert(together...)
			beginSurge(together, false, s)
		}
	}
}

func beginSurge(together []*entry, mustGo bool, s sight) {
	attempt := surge.Attempt{Since: s.Now, MustGo: mustGo, Expected: sets.New[types.UID]()}
	asked := false
	for _, e := range together {
		attempt.Claims = append(attempt.Claims, e.Claims()...)
		if !mustGo {
			attempt.Expected.Insert(e.surging...)
		}
		for _, n := range s.nodes(e.Claims()) {
			if n.Deleting || e.Deleted.Has(n.Claim.UID) {
				continue
			}
			asked = asked || len(n.Surges) > 0
			for _, planned := range slices.Concat(n.SurgesIn(inventory.SurgePlanned), n.ReleasedSurges()) {
				if mustGo {
					attempt.Expected.Insert(planned.Pod.UID)
				}
			}
		}
	}
	if !asked && attempt.Expected.Len() == 0 {
		return
	}
	shared := &Surge{Attempt: attempt}
	for _, e := range together {
		e.Surge = shared
		if !mustGo {
			e.Record.Status.Phase = v1alpha1.PhaseSurging
		}
	}
}

func (l *Ledger) observeSurges(s sight, observed map[types.UID]decide.ObservedNode) {
	byAttempt := map[*Surge][]*inventory.Node{}
	for _, e := range l.underWay() {
		if e.Surge != nil {
			leaving := lo.Filter(s.nodes(e.Claims()), func(n *inventory.Node, _ int) bool { return n.Leaving() })
			byAttempt[e.Surge] = append(byAttempt[e.Surge], leaving...)
		}
	}
	for attempt, nodes := range byAttempt {
		seen := decide.ObservedSurge{WaitedUntil: attempt.endedAt}
		if attempt.Step == surge.Wait {
			seen = decide.ObservedSurge{Attempt: attempt.Attempt, Nodes: nodes, WaitedUntil: s.Now}
		}
		for _, n := range nodes {
			node := observed[n.Claim.UID]
			node.Surge = seen
			observed[n.Claim.UID] = node
		}
	}
}
