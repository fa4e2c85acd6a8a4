package methods

import (
	"context"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// pass is one method's turn: the decisions, beside the candidates that core offers.
type pass struct {
	decisions  *decide.Decisions
	method     decide.Method
	candidates map[types.UID]*coredisruption.Candidate
	// queue has the units that the decisions leave free and core offers whole.
	queue decide.Queue
}

// begin starts a pass. Core's count of the budgets has the last word where it is the lower one.
func (s *Set) begin(ctx context.Context, method decide.Method, budgets map[string]int, candidates []*coredisruption.Candidate) (*pass, error) {
	decisions := s.decided
	s.decided = nil
	if decisions == nil || s.Clock.Since(decisions.Inventory.Now) > time.Second {
		var err error
		if decisions, err = s.Engine.Decide(ctx); err != nil {
			return nil, err
		}
	}
	s.consolidationVerdicts.forgetGone(decisions)
	s.driftVerdicts.forgetGone(decisions)
	return newPass(decisions, method, budgets, candidates), nil
}

func newPass(decisions *decide.Decisions, method decide.Method, budgets map[string]int, candidates []*coredisruption.Candidate) *pass {
	p := &pass{decisions: decisions, method: method, candidates: lo.KeyBy(candidates, func(c *coredisruption.Candidate) types.UID { return c.NodeClaim.UID })}
	p.queue = decisions.Queue(p.turn())
	for pool, room := range p.queue.Limits.Budgets {
		if free, counted := budgets[pool.Name]; counted {
			room.Free = min(room.Free, free)
			p.queue.Limits.Budgets[pool] = room
		}
	}
	return p
}

func (p *pass) turn() decide.Chance {
	return decide.Chance{
		Method:  p.method,
		Offered: func(n *inventory.Node) bool { return p.candidate(n) != nil },
		Weights: order.Weighing(p.decisions.Inventory, func(n *inventory.Node) inventory.Weight { return weightOf(p.candidate(n)) }),
	}
}

func weightOf(c *coredisruption.Candidate) inventory.Weight {
	return inventory.Weight{DisruptionCost: c.DisruptionCost, SavingsRatio: c.SavingsRatio()}
}

func (p *pass) order() order.Method { return p.turn().Order() }

func (p *pass) candidate(n *inventory.Node) *coredisruption.Candidate {
	return p.candidates[n.Claim.UID]
}

func (p *pass) candidatesOf(units ...pack.Unit) []*coredisruption.Candidate {
	return lo.Map(pack.Nodes(units...), func(n *inventory.Node, _ int) *coredisruption.Candidate { return p.candidate(n) })
}

// budgets are the pass's, in the form that core's methods take.
func (p *pass) budgets() map[string]int {
	return lo.MapEntries(p.queue.Limits.Budgets, func(pool *inventory.Pool, room pack.Room) (string, int) { return pool.Name, max(0, room.Free) })
}

// prepaid reports whether the budget already counts the candidate, as a NotReady member of a group.
func (p *pass) prepaid(c *coredisruption.Candidate) bool {
	return lo.SomeBy(lo.Keys(p.queue.Limits.Prepaid), func(n *inventory.Node) bool { return n.Claim.UID == c.NodeClaim.UID })
}

// withGroups adds the other members of the candidates' groups, where those pass a wider filter than the method's own.
// A group goes whole even if only one member has drifted, or if some members are empty.
func (s *Set) withGroups(ctx context.Context, p *pass, class string, wider coredisruption.CandidateFilter) (*pass, error) {
	missing := sets.New[types.UID]()
	for _, u := range p.decisions.Queue(decide.Chance{Method: p.method}).Units {
		if u.Any(p.turn().Offered) {
			missing.Insert(inventory.UIDs(lo.Reject(pack.Nodes(u), func(n *inventory.Node, _ int) bool { return p.candidate(n) != nil }))...)
		}
	}
	if missing.Len() == 0 {
		return p, nil
	}
	members, err := s.candidates(ctx, class, func(ctx context.Context, c *coredisruption.Candidate) bool {
		return missing.Has(c.NodeClaim.UID) && wider(ctx, c)
	})
	return newPass(p.decisions, p.method, p.budgets(), slices.Concat(lo.Values(p.candidates), members)), err
}

// question asks core for the command that would remove one unit, and notes the verdict.
type question func(context.Context, []*coredisruption.Candidate) (coredisruption.Command, error)

// askWaitingGroups has core simulate the groups that are short of room, until one could go. Room is held only for a
// group that could, so the pass is then decided anew.
func (s *Set) askWaitingGroups(ctx context.Context, p *pass, known *verdicts, ask question) (*pass, error) {
	changed := false
	for _, u := range p.queue.Units {
		if !p.queue.Limits.Await(u) {
			continue
		}
		before := known.get(u[0].Claim.UID).Finding
		if _, err := ask(ctx, p.candidatesOf(u)); err != nil {
			return nil, err
		}
		after := known.get(u[0].Claim.UID).Finding
		changed = changed || (before == decide.CanGo) != (after == decide.CanGo)
		if after == decide.CanGo {
			break
		}
	}
	if !changed {
		return p, nil
	}
	return s.begin(ctx, p.method, nil, lo.Values(p.candidates))
}
