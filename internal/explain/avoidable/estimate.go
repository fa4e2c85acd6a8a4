package avoidable

import (
	"math"
	"slices"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Placement is what it would take to move the pods of some nodes elsewhere.
type Placement struct {
	// Unplaced counts the pods that would fit nowhere.
	Unplaced int
	// NewNodes would have to be launched, and SpotNodes of them could be spot. Price is that of all, for an hour.
	NewNodes, SpotNodes int
	Price               float64
}

// Estimator has what only a running Karpenter knows.
type Estimator struct {
	// Price returns a node's hourly price, or 0 where that is unknown.
	Price func(*inventory.Node) float64
	Order order.Method
	// Place simulates the cluster without those nodes.
	Place func(vacated []*inventory.Node) (Placement, error)
	// SpotToSpot is core's feature gate of that name.
	SpotToSpot bool
	// Found is told each node's figure as soon as that is known, since a large cluster takes long.
	Found func(*inventory.Node, marks.AvoidableCost)
}

// round is one pass through the suspects. Each simulation also moves the pods of all that were found spare before, so
// that no room is counted twice.
type round struct {
	Estimator
	vacated []*inventory.Node
	// placed is the result of simulating the cluster without the vacated nodes.
	placed Placement
}

// Run finds the figure of each suspect. It takes the reports of all nodes.
func (e Estimator) Run(reports []explain.Report) error {
	suspects := e.ordered(Suspects(reports))
	if len(suspects) == 0 {
		return nil
	}
	suspected := lo.Keyify(NodesOf(suspects))
	// The nodes that go in any case have the first call on spare room.
	r := &round{Estimator: e, vacated: lo.FilterMap(reports, func(report explain.Report, _ int) (*inventory.Node, bool) {
		going := report.Node.Leaving() || report.Cause != decide.CauseNone && len(report.Blockers) == 0
		return report.Node, going && !lo.HasKey(suspected, report.Node)
	})}
	var err error
	if r.placed, err = e.Place(r.vacated); err != nil {
		return err
	}
	// While the pods fit into spare room, each simulation tries twice as many suspects as the last.
	for size := 1; len(suspects) > 0; {
		batch := lo.Slice(suspects, 0, size)
		fitted, err := r.try(batch)
		if err != nil {
			return err
		}
		if fitted || len(batch) == 1 {
			suspects = suspects[len(batch):]
		}
		size = lo.Ternary(fitted, 2*size, 1)
	}
	return nil
}

// ordered puts the doomed first, and otherwise goes by the removal order, in which a group ranks as its last member.
func (e Estimator) ordered(suspects []Suspect) []Suspect {
	places := map[*inventory.Node]int{}
	for i, pick := range order.Sort(NodesOf(suspects), e.Order) {
		places[pick.Node] = i
	}
	place := func(s Suspect) int {
		return lo.Max(lo.Map(s.Nodes, func(n *inventory.Node, _ int) int { return places[n] })) + lo.Ternary(s.doomed, 0, len(places))
	}
	slices.SortFunc(suspects, func(a, b Suspect) int { return place(a) - place(b) })
	return suspects
}

// NodesOf lists the nodes of the suspects, in their order.
func NodesOf(suspects []Suspect) []*inventory.Node {
	return lo.FlatMap(suspects, func(s Suspect, _ int) []*inventory.Node { return s.Nodes })
}

// try reports whether the batch needs no new capacity. It settles the batch if so, and a single suspect in any case.
func (r *round) try(batch []Suspect) (fitted bool, _ error) {
	nodes := NodesOf(batch)
	vacated := slices.Concat(r.vacated, nodes)
	if !aboveFloors(batch, vacated) {
		if len(batch) == 1 {
			r.report(nodes, 0)
		}
		return false, nil
	}
	placed, err := r.Place(vacated)
	if err != nil {
		return false, err
	}
	price, extra := lo.SumBy(nodes, r.Price), max(0, Rounded(placed.Price-r.placed.Price))
	fitted = extra == 0 && placed.Unplaced <= r.placed.Unplaced && placed.NewNodes <= r.placed.NewNodes
	switch {
	case !fitted && len(batch) > 1:
	case fitted || batch[0].doomed || Rounded(price-extra) > 0 && r.wouldReplace(nodes, placed):
		r.vacated, r.placed = vacated, placed
		r.report(nodes, lo.Ternary(price > extra, 1-extra/price, 0))
	default:
		r.report(nodes, 0)
	}
	return fitted, nil
}

// wouldReplace reports whether consolidation would make the launch that the placement adds.
func (r *round) wouldReplace(nodes []*inventory.Node, placed Placement) bool {
	allSpot := lo.EveryBy(nodes, func(n *inventory.Node) bool { return n.Claim.Labels[v1.CapacityTypeLabelKey] == v1.CapacityTypeSpot })
	spotToSpot := allSpot && placed.SpotNodes > 0 && (placed.SpotNodes > r.placed.SpotNodes || placed.NewNodes == r.placed.NewNodes)
	return placed.Unplaced <= r.placed.Unplaced && placed.NewNodes <= r.placed.NewNodes+1 && (r.SpotToSpot || !spotToSpot)
}

// aboveFloors reports whether the batch's pools can spare all that would be gone.
func aboveFloors(batch []Suspect, vacated []*inventory.Node) bool {
	return lo.EveryBy(batch, func(s Suspect) bool {
		pool := s.Nodes[0].Pool
		if s.doomed || !pool.Keys.HasFloors() {
			return true
		}
		return pack.AboveFloors(pool).Covers(lo.Filter(vacated, func(n *inventory.Node, _ int) bool { return n.Pool == pool && !n.Leaving() }))
	})
}

// report gives each node that share of its price.
func (r *round) report(nodes []*inventory.Node, share float64) {
	for _, n := range nodes {
		r.Found(n, marks.AvoidableCost{PerHour: Rounded(share * r.Price(n)), NoPrice: r.Price(n) == 0})
	}
}

// Rounded drops the noise of floating-point sums, which would pass for a saving or a change.
func Rounded(perHour float64) float64 { return math.Round(perHour*1e6) / 1e6 }
