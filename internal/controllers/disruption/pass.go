package disruption

import (
	"context"
	"maps"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	core "sigs.k8s.io/karpenter/pkg/controllers/disruption"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/ledger"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/order"
	"github.com/karpenter-scaledown/scaledown/internal/pack"
)

// pass is one method's look at the cluster: core's candidates beside their sheets.
type pass struct {
	inv    *inventory.Inventory
	reason v1.DisruptionReason
	// nodes are the candidates that may be removed as far as the extension is concerned, taken one by one.
	nodes      []*inventory.Node
	candidates map[types.UID]*core.Candidate
	limits     pack.Limits
}

// begin starts a pass. The budgets are core's, and nil where a validator has already checked them.
func (s *shared) begin(ctx context.Context, reason v1.DisruptionReason, budgets map[string]int, candidates []*core.Candidate) (*pass, error) {
	// Core has started the last commands by now, or failed to.
	s.Ledger.Release(ledger.Disruption, s.started)
	s.started = nil
	inv, err := s.Source.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	s.Verdicts.forgetGone(inv)
	p := &pass{inv: inv, reason: reason, limits: pack.Limits{
		Cap: pack.CapOf(inv), Budgets: map[*inventory.Pool]pack.Room{}, Spares: map[*inventory.Pool]pack.Spare{}, Prepaid: sets.New[*inventory.Node](),
	}}
	for _, pool := range inv.Pools {
		if budgets != nil {
			budget := pool.Budget(reason)
			free := budgets[pool.Name]
			p.limits.Budgets[pool] = pack.Room{Free: free, Soon: max(free, pack.RoomOf(budget.Allowed, budget.UsedBy, inv.Now).Soon)}
			maps.Copy(p.limits.Prepaid, budget.Prepaid())
		}
		if reason != v1.DisruptionReasonDrifted {
			p.limits.Spares[pool] = pack.AboveFloors(pool)
		}
	}
	p.consider(candidates)
	return p, nil
}

func (p *pass) consider(candidates []*core.Candidate) {
	p.candidates = lo.KeyBy(candidates, func(c *core.Candidate) types.UID { return c.NodeClaim.UID })
	// Both drift methods ignore protected pods where there is a terminationGracePeriod, so waiting is checked here.
	p.nodes = lo.Filter(p.inv.Nodes, func(n *inventory.Node, _ int) bool {
		roomWanted := n.RoomWantedBy != nil && p.reason != v1.DisruptionReasonDrifted
		return p.candidate(n) != nil && n.Pool != nil && !n.Leaving() && !n.Waiting() && !roomWanted
	})
}

func (p *pass) candidate(n *inventory.Node) *core.Candidate { return p.candidates[n.Claim.UID] }

func (p *pass) candidatesOf(units ...pack.Unit) []*core.Candidate {
	return lo.Map(pack.Nodes(units...), func(n *inventory.Node, _ int) *core.Candidate { return p.candidate(n) })
}

// prepaid reports whether the budget already counts the candidate, as a NotReady member of a group.
func (p *pass) prepaid(c *core.Candidate) bool {
	return lo.SomeBy(lo.Keys(p.limits.Prepaid), func(n *inventory.Node) bool { return n.Claim.UID == c.NodeClaim.UID })
}

// completeGroups adds the fellows of the candidates, where those pass a wider filter than the method's own. A group
// goes whole even if only one member has drifted, or if some members are empty.
func (s *shared) completeGroups(ctx context.Context, p *pass, class string, wider core.CandidateFilter) error {
	missing := map[types.UID]bool{}
	for _, n := range lo.UniqBy(p.nodes, func(n *inventory.Node) *inventory.Group { return n.Group }) {
		for _, fellow := range n.Fellows() {
			if p.candidate(fellow) == nil {
				missing[fellow.Claim.UID] = true
			}
		}
	}
	if len(missing) == 0 {
		return nil
	}
	fellows, err := s.candidates(ctx, class, func(ctx context.Context, c *core.Candidate) bool {
		return missing[c.NodeClaim.UID] && wider(ctx, c)
	})
	p.consider(slices.Concat(lo.Values(p.candidates), fellows))
	return err
}

// bySavings is the order of emptiness and consolidation.
func (p *pass) bySavings() order.Method {
	return order.BySavings(func(n *inventory.Node) float64 { return p.candidate(n).SavingsRatio() })
}

// keyed reports whether the pool has asked for anything that changes which of its nodes go first.
func keyed(pool *inventory.Pool) bool { return pool.Prioritized || pool.Keys.Grouped() }
