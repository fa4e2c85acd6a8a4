package plan

import (
	"cmp"
	"context"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// lineup is the plan of a dynamic pool.
type lineup struct {
	NodePool string          `json:"nodePool"`
	Stock    bool            `json:"stock"`
	Remove   []try           `json:"remove"`
	Underway []print.Machine `json:"underway"`
	Notes    []print.Note    `json:"notes"`
	Warnings []string        `json:"warnings"`
}

// try is a node in its place in the lineup, with what holds it now.
type try struct {
	print.Verdict
	Zone  string `json:"zone"`
	Group string `json:"group,omitempty"`
	// TriedAs names the method that comes to the node first.
	TriedAs decide.Cause `json:"triedAs"`
	Why     string       `json:"why"`
}

func lineupOf(ctx context.Context, s *cluster.Snapshot, name string) (*lineup, error) {
	p, pool, err := s.Pool(name)
	if err != nil {
		return nil, err
	}
	if pool.Static() {
		return nil, exit.With(exit.Usage, `NodePool %s is static: required flag "replicas" not set; see kubectl scaledown plan --help`, name)
	}
	decisions := p.Decide()
	reports := cluster.Reports(decisions)
	byNode := lo.KeyBy(reports, func(r explain.Report) *inventory.Node { return r.Node })
	// The plugin has no prices. Within a family of instance types, they go with the number of CPUs.
	ctx = p.WithCoreOptions(ctx)
	weights := order.Weighing(p.Inventory, func(n *inventory.Node) inventory.Weight {
		return n.Weight(ctx, n.Claim.Status.Allocatable.Cpu().AsApproximateFloat64())
	})
	l := &lineup{
		NodePool: name, Stock: p.Controller.Stock(), Notes: poolNotes(p.Inventory, pool),
		Warnings: append(print.BadKeyWarnings(pool), s.Warnings...),
		Underway: lo.FilterMap(pool.Nodes, func(n *inventory.Node, _ int) (print.Machine, bool) { return print.MachineOf(n), n.Leaving() }),
		Remove: lo.Map(decisions.Lineup(pool, weights), func(t decide.Try, _ int) try {
			return try{
				Verdict: print.ManagedVerdict(byNode[t.Node]), Zone: t.Zone, Group: lo.FromPtr(t.Group).Name, TriedAs: t.Method.CauseFor(t.Node),
				Why: decide.Chance{Method: t.Method}.Order().Explain(t.Pick, nil),
			}
		}),
	}
	if p.SortsBySavings && len(lo.UniqBy(pool.Active, offeringOf)) > 1 {
		l.Warnings = append(l.Warnings, "Karpenter breaks ties by price, which the plugin cannot read. It goes by the nodes' CPUs instead.")
	}
	if p.Controller.Stock() {
		l.Warnings = append(l.Warnings, "This is stock Karpenter's order, in which priorities and groups do not count. Its simulation cannot be seen from here.")
	}
	return l, nil
}

func offeringOf(n *inventory.Node) [2]string {
	return [2]string{n.Claim.Labels[corev1.LabelInstanceTypeStable], n.Claim.Labels[v1.CapacityTypeLabelKey]}
}

func (l *lineup) Text(p *print.Page) {
	if len(l.Remove) == 0 {
		p.Line("NodePool %s has no node to give up.", l.NodePool)
	} else {
		rows := [][]string{{"#", "NODE", "ZONE", "TRIED AS", "WHY HERE", "HELD BY", "DETAIL"}}
		for i, t := range l.Remove {
			rows = append(rows, []string{
				strconv.Itoa(i + 1), t.DisplayName(), cmp.Or(t.Zone, print.None), string(t.TriedAs), t.Why, lo.Ternary(len(t.Blockers) > 0, string(t.Reason), print.None), t.Detail(),
			})
		}
		p.Table(rows)
	}
	if len(l.Underway) > 0 {
		p.Line("Leaving already: %s.", words.Some(lo.Map(l.Underway, func(m print.Machine, _ int) string { return m.DisplayName() }), print.MaxTableNotes))
	}
	p.Notes(l.Notes, print.MaxListed)
	p.Warnings(l.Warnings)
}
