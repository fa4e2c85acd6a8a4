package removal

import (
	"maps"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
)

// This file keeps what core tells only in passing: in its events, and in the outcome of its simulations.

const (
	// nominationLife outlasts the time between two passes of core's provisioner over a pod that stays pending.
	nominationLife = 30 * time.Second
	// noTypesLife outlasts the time between two passes of core's disruption loop.
	noTypesLife = time.Minute
)

type remarks struct {
	// consolidation and drift have the last verdict on each NodeClaim.
	consolidation, drift map[types.UID]decide.Verdict
	nominations          recent[Nominated, struct{}]
	// withoutTypes is keyed by the pool's name.
	withoutTypes recent[string, struct{}]
}

func newRemarks() remarks {
	return remarks{
		consolidation: map[types.UID]decide.Verdict{}, drift: map[types.UID]decide.Verdict{},
		nominations: recent[Nominated, struct{}]{}, withoutTypes: recent[string, struct{}]{},
	}
}

// Simulated says what core found when it was asked to remove a NodeClaim. Both kinds of drift report as ByDrift.
type Simulated struct {
	Method  decide.Method
	Claim   types.UID
	Verdict decide.Verdict
}

func (s Simulated) applyTo(l *Ledger, _ time.Time) {
	if s.Method == decide.ByConsolidation {
		l.remarks.consolidation[s.Claim] = s.Verdict
	} else {
		l.remarks.drift[s.Claim] = s.Verdict
	}
}

// Nominated says that core's provisioner counts on the room of the NodeClaim of that name for a pod.
type Nominated struct {
	Claim string
	Pod   types.NamespacedName
}

func (n Nominated) applyTo(l *Ledger, now time.Time) { l.remarks.nominations.put(n, struct{}{}, now) }

// NoInstanceTypes says that core has passed over a node, because the provider offers its pool nothing.
type NoInstanceTypes struct{ Pool string }

func (n NoInstanceTypes) applyTo(l *Ledger, now time.Time) {
	l.remarks.withoutTypes.put(n.Pool, struct{}{}, now)
}

// observeRemarks adds to each node what has been heard of it, and forgets the rest.
func (l *Ledger) observeRemarks(s sight, observed map[types.UID]decide.ObservedNode) {
	r := l.remarks
	r.nominations.forget(nominationLife, s.Now)
	r.withoutTypes.forget(noTypesLife, s.Now)
	l.refusals.forget(refusalLife, s.Now)
	for _, verdicts := range []map[types.UID]decide.Verdict{r.consolidation, r.drift} {
		maps.DeleteFunc(verdicts, func(claim types.UID, _ decide.Verdict) bool { return s.present[claim] == nil })
	}
	nominees := map[string][]types.NamespacedName{}
	for n := range r.nominations {
		nominees[n.Claim] = append(nominees[n.Claim], n.Pod)
	}
	progress := l.drains.follow(s.Inventory)
	for _, n := range s.Nodes {
		uid := n.Claim.UID
		node := observed[uid]
		node.Consolidation, node.Drift, node.NominatedPods = r.consolidation[uid], r.drift[uid], nominees[n.Claim.Name]
		node.NoInstanceTypes = lo.HasKey(r.withoutTypes, n.Claim.Labels[v1.NodePoolLabelKey])
		// Beside stock nobody sees the steps of a drain, which then goes by the objects.
		if !s.Keys.Stock {
			node.Drain = l.withRefusals(progress[uid], n)
			refused := l.refusalOf(string(uid), Recording)
			node.RecordError, node.RecordErrorSince = refused.text, refused.since
		}
		observed[uid] = node
	}
}
