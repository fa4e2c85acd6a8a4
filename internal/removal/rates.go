package removal

import (
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// A removal that counts towards its pool's max-removal-rate says so on its record, which stays in use for that long.

// countRated is for a removal that Karpenter has chosen. It is noted in any pool, since a rate may be set while it is under way.
func (e *entry) countRated(nodes []*inventory.Node) {
	rated := slices.Contains([]decide.Cause{decide.CauseDrifted, decide.CauseAged, decide.CauseRequested, decide.CauseUnderutilized}, e.Cause())
	// The pods of a node that is found draining may have gone already.
	e.Record.Status.RatedNodes = lo.CountBy(nodes, func(n *inventory.Node) bool { return rated && (n.Deleting || decide.Evicts(n)) })
}

// settleRates takes the count off the records that have no share in a rate any more.
func (l *Ledger) settleRates(inv *inventory.Inventory) {
	for _, e := range l.entries {
		status := &e.Record.Status
		if status.RatedNodes == 0 {
			continue
		}
		// The span outlasts a key that a tool wipes for a moment.
		if pool := inv.Pools[e.Record.Spec.NodePool]; pool != nil && pool.Keys.Brakes.Rate.Span > 0 {
			e.rateSpan = pool.Keys.Brakes.Rate.Span
		}
		stays := !e.Chosen && (status.Phase == v1alpha1.PhaseWaiting || status.Phase == v1alpha1.PhaseGivenUp)
		ended := status.Phase.Finished() && (e.rateSpan == 0 || status.CommittedAt == nil || inventory.Passed(inventory.RateUseOf(e.Record).EndsAt(e.rateSpan), inv.Now))
		if stays || ended {
			status.RatedNodes = 0
		}
	}
}

func (e *entry) holdsRate() bool { return e.rateSpan > 0 && e.Record.Status.RatedNodes > 0 }

// rateErrors returns the API server's answer for each pool whose use of its rate is not known, or is not stored as it stands.
func (l *Ledger) rateErrors(inv *inventory.Inventory) map[types.UID]string {
	return l.refusedFor(inv, func(e *entry) bool {
		return e.holdsRate() && (e.stored == nil || e.stored.Status.RatedNodes < e.Record.Status.RatedNodes)
	})
}

// noteLostRates makes up for records that were lost while no controller ran. The NodeClaims still say that the rate kept them.
func (l *Ledger) noteLostRates(s sight) {
	if !l.followedSince.IsZero() || l.unread != "" {
		return
	}
	l.ratesLostAt = map[types.UID]time.Time{}
	for _, pool := range s.Pools {
		if !l.recordedPools.Has(pool.UID) && !blockedSince(pool, apis.ReasonRateLimitReached).IsZero() {
			l.ratesLostAt[pool.UID] = s.Now
		}
	}
}
