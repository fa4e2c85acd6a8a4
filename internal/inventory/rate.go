package inventory

import (
	"math"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// RateUse is one removal's share of its pool's max-removal-rate.
type RateUse struct {
	Nodes int
	// CommittedAt is zero while the removal can still be given up.
	CommittedAt time.Time
}

// RateUseOf reads a record.
func RateUseOf(record *v1alpha1.NodeRemoval) RateUse {
	return RateUse{Nodes: max(0, record.Status.RatedNodes), CommittedAt: lo.FromPtr(record.Status.CommittedAt).Time}
}

// EndsAt is when the removal no longer counts. It is zero before the commit, whose time is stored rounded down.
func (u RateUse) EndsAt(span time.Duration) time.Time {
	return lo.Ternary(u.CommittedAt.IsZero(), time.Time{}, u.CommittedAt.Add(span+time.Second))
}

func (p *Pool) readRate(uses []RateUse) {
	span := p.Keys.Brakes.Rate.Span
	p.rateUses = lo.Reject(uses, func(u RateUse, _ int) bool { return Passed(u.EndsAt(span), p.now) })
	slices.SortFunc(p.rateUses, func(a, b RateUse) int {
		return lo.CoalesceOrEmpty(a.CommittedAt, p.now).Compare(lo.CoalesceOrEmpty(b.CommittedAt, p.now))
	})
	p.rateUsed = lo.SumBy(p.rateUses, func(u RateUse) int { return u.Nodes })
}

// RateLeft is how many more nodes with pods drift and consolidation may start on.
func (p *Pool) RateLeft() int {
	if rate := p.Keys.Brakes.Rate; rate.Nodes > 0 {
		return max(0, rate.Nodes-p.rateUsed)
	}
	return math.MaxInt32
}

// RateAllowsAt is when the rate will have room for that many. It is zero where that depends on removals still under way.
func (p *Pool) RateAllowsAt(nodes int) time.Time {
	rate := p.Keys.Brakes.Rate
	left := rate.Nodes - p.rateUsed
	for _, u := range p.rateUses {
		if left += u.Nodes; left >= nodes {
			return u.EndsAt(rate.Span)
		}
	}
	return time.Time{}
}
