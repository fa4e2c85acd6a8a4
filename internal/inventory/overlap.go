package inventory

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
)

// overlap judges what the scheduler does differently because the old pods still run when it places their successors.
// Core's plan leaves those pods out. A rule by host name holds once the planned nodes are there, since the old ones are tainted.
type overlap struct {
	inv *Inventory
	*census
	// backlog has one pending pod of each shape and priority.
	backlog func() []PendingPod
	// postponed are the pods that wait for another's move, and so stay where they are for now.
	postponed sets.Set[*corev1.Pod]
	// succeeded are the released pods whose successors have a node.
	succeeded sets.Set[*corev1.Pod]
}

func newOverlap(inv *Inventory) *overlap {
	return &overlap{
		inv: inv, census: newCensus(inv), postponed: sets.New[*corev1.Pod](), succeeded: sets.New[*corev1.Pod](),
		backlog: sync.OnceValue(func() []PendingPod {
			return lo.UniqBy(inv.Pending, func(p PendingPod) string { return fmt.Sprint(lo.FromPtr(p.Spec.Priority), p.Shape()) })
		}),
	}
}

// judgeAll refuses the planned surges that are not shown to be safe, and voids the released ones that no longer are.
func (o *overlap) judgeAll() {
	var placed []*Surge
	for _, n := range o.inv.Nodes {
		for _, s := range n.Surges {
			if s.Successor != nil && s.Successor.Spec.NodeName != "" {
				o.succeeded.Insert(s.Pod)
			}
			if len(s.Pod.Spec.TopologySpreadConstraints) > 0 || s.Pod.Spec.Affinity != nil || len(o.inv.Pending) > 0 {
				placed = append(placed, s)
			}
		}
	}
	// Of the pods that cannot move together, the first is postponed. So the node that has been leaving for longest comes
	// after the other leaving ones, and those that stay come last.
	slices.SortFunc(placed, func(a, b *Surge) int {
		return cmp.Or(b.Node.LeavingSince.Compare(a.Node.LeavingSince), byPodName(a, b))
	})
	for _, s := range placed {
		switch s.State {
		case SurgePlanned:
			if s.Why = o.obstacle(s); s.Why != NoObstacle {
				s.State = SurgeRefused
			}
			if s.Why == SpreadBusy {
				o.postponed.Insert(s.Pod)
			}
		case SurgeWaiting, SurgeServed:
			if s.Why = o.upset(s); s.Why != NoObstacle {
				s.State = SurgeVoid
			}
		default:
		}
	}
}

// countingBoth returns the pod's spreads in which a pod on a leaving node bars its successor from any other node.
func countingBoth(pod *corev1.Pod) []Spread {
	return lo.Filter(SpreadsOf(pod), func(spread Spread, _ int) bool { return spread.Hard() && countsLeavingPods(spread) })
}

func countsLeavingPods(spread Spread) bool {
	return spread.TopologyKey != corev1.LabelHostname && lo.FromPtr(spread.NodeTaintsPolicy) != corev1.NodeInclusionPolicyHonor
}

// SoftSpreadAtRisk returns the key of a ScheduleAnyway spread that the surge may leave less even, or "". The scheduler
// counts the old pod, and so prefers other domains for the successor.
func (s *Surge) SoftSpreadAtRisk() string {
	spread, found := lo.Find(SpreadsOf(s.Pod), func(spread Spread) bool { return !spread.Hard() && countsLeavingPods(spread) })
	return lo.Ternary(found && s.Deployment != nil && lo.FromPtr(s.Deployment.Spec.Replicas) > 1, spread.TopologyKey, "")
}

// obstacle also sets InSpread.
func (o *overlap) obstacle(s *Surge) Obstacle {
	if why := cmp.Or(o.backlogObstacle(s), o.affinityObstacle(s)); why != NoObstacle {
		return why
	}
	busy := NoObstacle
	for _, spread := range countingBoth(s.Pod) {
		s.InSpread = true
		c, own := o.count(s.Pod, spread), s.Node.GroupMembers()
		why := o.spreadObstacle(s.Pod, spread, c, lo.Union(own, c.leaving))
		if why == NoObstacle {
			continue
		}
		// The answer may differ once a pod that is on its way off another node has gone.
		if lo.EveryBy(lo.Without(c.leaving, own...), func(n *Node) bool { return o.postponed.HasAll(c.byNode[n]...) }) {
			return why
		}
		busy = SpreadBusy
	}
	return busy
}

// upset is for a released pod whose spread has got a pod since, which the scheduler placed as if this one would stay.
func (o *overlap) upset(s *Surge) Obstacle {
	for _, spread := range countingBoth(s.Pod) {
		c := o.count(s.Pod, spread)
		if _, skew := o.skewOf(spread, c, c.leaving, marks.IsReleased); !skew.holds() {
			return Obstacle("its spread over " + spread.TopologyKey + " has changed, and would be broken once it has gone")
		}
	}
	return NoObstacle
}

// skewOf returns each domain's tally, and their sum, for the case that some pods of these nodes move.
func (o *overlap) skewOf(spread Spread, c *spreadCount, going []*Node, moves func(*corev1.Pod) bool) (map[string]tally, skew) {
	tallies := lo.MapValues(c.domains, func(_ []*Node, value string) tally { return tally{now: c.byDomain[value], staying: c.byDomain[value]} })
	s := skew{maxSkew: int(spread.MaxSkew), fromZero: len(c.domains) < int(lo.FromPtr(spread.MinDomains))}
	for _, n := range going {
		for _, pod := range c.byNode[n] {
			if !moves(pod) {
				continue
			}
			value := n.Node.Labels[spread.TopologyKey]
			tallies[value] = tally{now: tallies[value].now, staying: tallies[value].staying - 1}
			if !o.succeeded.Has(pod) {
				s.successors++
			}
		}
	}
	s.domains = lo.CountValues(lo.Values(tallies))
	return tallies, s
}

// spreadObstacle judges one spread for the case that these nodes go.
func (o *overlap) spreadObstacle(pod *corev1.Pod, spread Spread, c *spreadCount, going []*Node) Obstacle {
	tallies, s := o.skewOf(spread, c, going, func(other *corev1.Pod) bool {
		return !o.postponed.Has(other) || other.Spec.NodeName == pod.Spec.NodeName
	})
	self := lo.Ternary(spread.Selector.Matches(labels.Set(pod.Labels)), 1, 0)
	if self == 1 && !s.holds() {
		return Obstacle("its successor could be put where its spread over " + spread.TopologyKey + " is broken once it has gone")
	}
	// Core may plan for any domain that is open without the old pods. If they close one, room must be there already.
	least, narrowed := s.least(), false
	var open []string
	for value, d := range tallies {
		if d.now+self-least.now <= s.maxSkew {
			open = append(open, value)
		} else if d.staying+self-least.staying <= s.maxSkew {
			narrowed = true
		}
	}
	if narrowed && !slices.ContainsFunc(open, func(value string) bool { return len(lo.Without(o.withRoom(pod, c, value), going...)) > 0 }) {
		return Obstacle("while it runs, its spread over " + spread.TopologyKey + " lets a successor run only where no node has room")
	}
	return NoObstacle
}

// backlogObstacle is for a static pool, which launches nothing for a pending pod. Those pods would fill the replacement as
// soon as it is ready, and the successor could only preempt them.
func (o *overlap) backlogObstacle(s *Surge) Obstacle {
	if s.Node.Pool == nil || !s.Node.Pool.Static() {
		return NoObstacle
	}
	for _, pending := range o.backlog() {
		if CouldPreempt(s.Pod, lo.FromPtr(pending.Spec.Priority)) && pending.couldUseNew(s.Node) {
			return "pending pods of a lower priority would take any room, and its successor would preempt them"
		}
	}
	return NoObstacle
}

// affinityObstacle is for a required pod affinity that could lead the successor to pods which then move away, or to no
// node at all.
func (o *overlap) affinityObstacle(s *Surge) Obstacle {
	for i, term := range requiredAffinity(s.Pod) {
		company, known := o.company(s.Pod)
		if !known {
			return "its required pod affinity selects pods in a way that Karpenter cannot follow"
		}
		// A domain is lost if every node there that has such a pod goes.
		going := map[string]int{}
		for _, n := range lo.Union(s.Node.GroupMembers(), company.leaving) {
			if company.hosts.Has(n) && lo.HasKey(n.Node.Labels, term.TopologyKey) {
				going[n.Node.Labels[term.TopologyKey]]++
			}
		}
		lost := len(lo.PickBy(going, func(value string, nodes int) bool { return nodes == company.byDomain[i][value] }))
		if lost == len(company.byDomain[i]) || lost > 0 && term.TopologyKey != corev1.LabelHostname {
			return Obstacle(fmt.Sprintf("its required pod affinity to %s by %s rests on pods that would move too",
				metav1.FormatLabelSelector(term.LabelSelector), term.TopologyKey))
		}
	}
	return NoObstacle
}
