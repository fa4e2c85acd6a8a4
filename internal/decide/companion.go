package decide

import (
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// An unmodified Karpenter reads none of our keys. The companion tells it what the rules have found with the one key
// that it does read, do-not-disrupt: a "hold" on a Node, and a "stamp" on a pod.

// PodsToStamp returns the node's pods that one of our keys protects.
func PodsToStamp(n *inventory.Node) []*corev1.Pod {
	return lo.Union(n.Awaited, lo.FilterMap(n.Protections, func(p inventory.Protection, _ int) (*corev1.Pod, bool) {
		return p.Pod, p.Key != v1.DoNotDisruptAnnotationKey
	}))
}

// JobsNeedHold reports whether stamps are not enough: core's drift ignores them on a node with a terminationGracePeriod.
func JobsNeedHold(n *inventory.Node) bool {
	return n.Waiting() && n.Claim.Spec.TerminationGracePeriod != nil
}

// NeedsHold reports whether the node is to be held for its jobs, for a pause, or for an annotation that stock does not read.
func NeedsHold(n *inventory.Node) bool {
	return JobsNeedHold(n) || n.Pause != nil || n.DisabledBy == apis.AutoscalerScaleDownDisabledAnnotationKey
}

// stampTime is far longer than a running companion takes to protect a pod.
const stampTime = 10 * time.Second

func stampOverdue(inv *inventory.Inventory, pod *corev1.Pod) bool {
	return pod.Status.StartTime != nil && inv.Now.Sub(pod.Status.StartTime.Time) > stampTime
}

// exposedPods returns the pods that an unmodified Karpenter could evict, though the companion should have protected
// them by now.
func exposedPods(inv *inventory.Inventory, n *inventory.Node) []*corev1.Pod {
	if !inv.Keys.Companion.OnCompletion {
		return nil
	}
	nodeKept := n.KeptFromStock() && !n.Deleting
	return lo.Filter(n.Awaited, func(pod *corev1.Pod, _ int) bool {
		stampKeeps := marks.Kept(pod) && (n.Deleting || !JobsNeedHold(n))
		return !nodeKept && !stampKeeps && stampOverdue(inv, pod)
	})
}

// Keepers returns the nodes to hold for their pools' floors.
func (d *Decisions) Keepers() []*inventory.Node {
	return lo.FlatMap(lo.Values(d.cycle.pools), func(facts *poolFacts, _ int) []*inventory.Node { return lo.Keys(facts.keepers) })
}

func keepersOf(inv *inventory.Inventory, pool *inventory.Pool) pack.Keepers {
	if !inv.Keys.Companion.Floors {
		return nil
	}
	return pack.KeepersOf(pool, inv.Now)
}

const liftHold WayOut = "A running companion lifts it within a minute. Otherwise take karpenter.sh/do-not-disrupt and karpenter.sh/companion-hold off the object."

// heldByCompanion reports the holds and stamps that no other rule accounts for, such as those of a companion that has died.
func heldByCompanion(s subject) []Blocker {
	var found []Blocker
	if s.Held && s.method != byDrain && !s.Waiting() && !NeedsHold(s.Node) && !lo.HasKey(s.cycle.pools[s.Pool].keepers, s.Node) {
		found = append(found, Blocker{
			Reason: apis.ReasonHeldByCompanion, Brief: "a hold is left over", Objects: []Object{nodeObject(s.Node)}, WayOut: liftHold,
			Advisory: s.method == ByScaleDown, Sentence: []Clause{say("The Node still has a hold of the companion's, which no job or floor needs")},
		})
	}
	if len(s.Stamped) == 0 {
		return found
	}
	if pods := podObjects(lo.Without(s.Stamped, PodsToStamp(s.Node)...)); len(pods) > 0 {
		found = append(found, Blocker{
			Reason: apis.ReasonHeldByCompanion, Brief: "a stamp is left over on " + firstOf(pods), Objects: pods, WayOut: liftHold,
			Advisory: s.startsDespitePods(), Sentence: []Clause{say("A stamp of the companion's that is no longer needed still protects ").naming(pods)},
		})
	}
	return found
}

// steerableBesideStock returns the test of whether steering a pool's nodes would mislead no unmodified Karpenter. Its
// scheduler takes the soft taint for a hard one, and so would refuse a consolidation, or buy a node for a pod that a
// steered one could hold.
func steerableBesideStock(inv *inventory.Inventory) func(*inventory.Pool) bool {
	seeking := sync.OnceValue(func() []inventory.PendingPod {
		pods := slices.Clone(inv.Pending)
		for _, n := range inv.Nodes {
			if n.Leaving() || n.Drifted() {
				pods = append(pods, lo.Map(podsToMove(n), func(pod *corev1.Pod, _ int) inventory.PendingPod { return inventory.AsPending(pod) })...)
			}
		}
		return lo.UniqBy(pods, inventory.PendingPod.Shape)
	})
	known := map[*inventory.Pool]bool{}
	return func(pool *inventory.Pool) bool {
		if !lo.HasKey(known, pool) {
			known[pool] = pool.Spec.Disruption.ConsolidationPolicy == v1.ConsolidationPolicyWhenEmpty && !slices.ContainsFunc(pool.Active, func(n *inventory.Node) bool {
				return n.Initialized && slices.ContainsFunc(seeking(), func(p inventory.PendingPod) bool { return p.CouldUse(n, n.Node.Status.Allocatable) })
			})
		}
		return known[pool]
	}
}
