package steering

import (
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

const (
	// peerDelay is how long a pod that shares an owner with a node's jobs must have been pending. Where it is only
	// the next of a stream of short jobs, the others end meanwhile and the node can go.
	peerDelay = 20 * time.Second
	// reopenTime bounds a reopening, and outlasts the scheduler's back-off several times.
	reopenTime = 45 * time.Second
	// A pod that did not take its chance gets another after a rest, which doubles each time.
	firstRest, longestRest = 30 * time.Second, 10 * time.Minute
	// maxLandings bounds the nodes that one search simulates. Those that were tried longest ago come first.
	maxLandings = 20
)

// Placer asks core's scheduler about pending pods, which it may write to.
type Placer struct {
	// HasLocalVolume reports whether a volume ties the pod to one node, which core's scheduler disregards.
	HasLocalVolume func(pod *corev1.Pod) bool
	// Homeless returns the pods that fit on no open node and on no new one.
	Homeless func(pods []*corev1.Pod) []*corev1.Pod
	// Landing returns the pods that would run on a closed node if it were open.
	Landing func(pods []*corev1.Pod, n *inventory.Node) []*corev1.Pod
}

// Reopening decides which closed nodes open for a moment, for pods that would otherwise stay pending. A new one, as
// after a restart, merely closes them and tries again.
type Reopening struct {
	attempts map[opening]attempt
	// triedAt is when each closed NodeClaim was last simulated.
	triedAt map[types.UID]time.Time
}

// opening is a pending pod and the NodeClaim that was opened for it.
type opening struct{ pod, claim types.UID }

type attempt struct {
	at   time.Time
	rest time.Duration
}

// Open returns the nodes that should be open now, each with a pod that it is open for.
func (r *Reopening) Open(inv *inventory.Inventory, unwanted Unwanted) map[*inventory.Node]*corev1.Pod {
	pending := lo.SliceToMap(inv.Pending, func(p inventory.PendingPod) (types.UID, *corev1.Pod) { return p.UID, p.Pod })
	closed := lo.KeyBy(reopenable(inv, unwanted), func(n *inventory.Node) types.UID { return n.Claim.UID })
	maps.DeleteFunc(r.attempts, func(o opening, _ attempt) bool { return pending[o.pod] == nil || closed[o.claim] == nil })
	open := map[*inventory.Node]*corev1.Pod{}
	for o, a := range r.attempts {
		if inv.Now.Sub(a.at) < reopenTime {
			open[closed[o.claim]] = pending[o.pod]
		}
	}
	return open
}

// reopenable returns the closed nodes that may open for a pod. It leaves out a static pool's nodes that wait for
// nothing, since those are being deleted.
func reopenable(inv *inventory.Inventory, unwanted Unwanted) []*inventory.Node {
	waitingGroups := groupsWith(inv.Nodes, (*inventory.Node).Waiting)
	return lo.Filter(inv.Nodes, func(n *inventory.Node, _ int) bool {
		waits := unwanted[n] == Drifted || unwanted[n] == ScaledDown && (n.Waiting() || waitingGroups.Has(n.Group))
		return waits && isClosed(n) && !n.Leaving()
	})
}

// Search looks for pods to open nodes for. It reports whether a pod is waiting for its turn or having it.
func (r *Reopening) Search(inv *inventory.Inventory, unwanted Unwanted, placer Placer) (pending bool) {
	if len(inv.Pending) == 0 {
		return false
	}
	nodes, served := reopenable(inv, unwanted), sets.New[types.UID]()
	slices.SortStableFunc(nodes, func(a, b *inventory.Node) int { return r.triedAt[a.Claim.UID].Compare(r.triedAt[b.Claim.UID]) })
	r.attempts, r.triedAt = lo.Assign(r.attempts), lo.PickByKeys(r.triedAt, inventory.UIDs(nodes))
	for o, a := range r.attempts {
		if inv.Now.Sub(a.at) < reopenTime {
			served.Insert(o.pod)
		}
	}
	fitting := lo.Map(nodes, func(n *inventory.Node, _ int) []*corev1.Pod { return r.fitting(inv, n, served) })
	needs, landings := needsOf(lo.Uniq(lo.Flatten(fitting)), placer), 0
	poolClosed := lo.MapValues(inv.Pools, func(pool *inventory.Pool, _ string) bool { return lo.EveryBy(pool.Active, isClosed) })
	isPeer := peersIn(inv)
	for i, n := range nodes {
		due := lo.Filter(fitting[i], func(pod *corev1.Pod, _ int) bool {
			peer := needs[pod.UID] != needsNothing && isPeer(pod, n)
			pending = pending || peer
			isDue := needs[pod.UID].calls(poolClosed[n.Pool.Name]) || peer && inv.Now.Sub(pod.CreationTimestamp.Time) >= peerDelay
			return isDue && !served.Has(pod.UID)
		})
		if len(due) == 0 {
			continue
		}
		if landings++; landings > maxLandings {
			return true
		}
		r.triedAt[n.Claim.UID] = inv.Now
		for _, pod := range placer.Landing(lo.Map(due, func(pod *corev1.Pod, _ int) *corev1.Pod { return withoutGuesses(pod) }), n) {
			o := opening{pod.UID, n.Claim.UID}
			r.attempts[o] = attempt{at: inv.Now, rest: lo.Clamp(2*r.attempts[o].rest, firstRest, longestRest)}
			served.Insert(pod.UID)
		}
	}
	return pending || served.Len() > 0
}

// fitting returns the pending pods that the node has room for, but for those that have a node open or are resting.
func (r *Reopening) fitting(inv *inventory.Inventory, n *inventory.Node, served sets.Set[types.UID]) []*corev1.Pod {
	room := n.Room(func(*corev1.Pod) bool { return true })
	return lo.FilterMap(inv.Pending, func(p inventory.PendingPod, _ int) (*corev1.Pod, bool) {
		last := r.attempts[opening{p.UID, n.Claim.UID}]
		return p.Pod, !served.Has(p.UID) && inv.Now.Sub(last.at) >= reopenTime+last.rest && p.CouldUse(n, room)
	})
}
