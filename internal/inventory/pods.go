package inventory

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/samber/lo"
	"github.com/samber/lo/parallel"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	disruptionutils "sigs.k8s.io/karpenter/pkg/utils/disruption"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/core"
)

// lifetimeSteps coarsens the expiry discount. Taken exactly, it would tell apart nodes that were launched a second
// apart, and zone balance would never get a say among busy nodes.
const lifetimeSteps = 10

const nodesPerBatch = 100

// Protection is a pod with an active do-not-disrupt.
type Protection struct {
	Pod *corev1.Pod
	// Key is do-not-disrupt, or the annotation that acts as it.
	Key string
	// Until is zero unless the annotation holds a duration and the pod has started.
	Until time.Time
	// Completing means that the pod is on-completion as well, so that waiting ends the protection.
	Completing bool
}

// podReader sorts the pods of a node into the lists of its entry.
type podReader struct {
	inv   *Inventory
	clock clock.Clock
}

// readBound reads the pods of every node. That is most of the work of an inventory, and no node depends on another, so
// batches of nodes are read at the same time.
func (r podReader) readBound(ctx context.Context, pods map[string][]*corev1.Pod) (skipIgnored []*corev1.Pod) {
	registered := lo.Filter(r.inv.Nodes, func(n *Node, _ int) bool { return n.Node != nil })
	return lo.Flatten(parallel.Map(lo.Chunk(registered, nodesPerBatch), func(batch []*Node, _ int) []*corev1.Pod {
		return lo.FlatMap(batch, func(n *Node, _ int) []*corev1.Pod { return r.read(ctx, n, pods[n.Node.Name]) })
	}))
}

// read writes to nothing but n.
func (r podReader) read(ctx context.Context, n *Node, pods []*corev1.Pod) (skipIgnored []*corev1.Pod) {
	n.Pods = pods
	var filler []*corev1.Pod
	for _, pod := range pods {
		if podutils.IsTerminal(pod) {
			if podutils.IsReschedulable(pod) && !r.inv.Keys.Pod(pod).SkipReschedule {
				n.Lingering = append(n.Lingering, pod)
			}
			continue
		}
		asks := r.inv.Keys.Pod(pod)
		if asks.SkipIgnored {
			skipIgnored = append(skipIgnored, pod)
		}
		onCompletion := asks.OnCompletion(n.PoolKeys)
		running := onCompletion && podutils.IsActive(pod)
		awaited := running && n.Protects(pod, r.clock.Now())
		if awaited {
			n.Awaited = append(n.Awaited, pod)
		}
		completing := awaited || running && n.TaintMode == Closed && !n.withdrawn
		switch {
		case completing:
			n.Completing = append(n.Completing, pod)
		case asks.SkipReschedule && (running || !onCompletion):
			filler = append(filler, pod)
		case podutils.IsReschedulable(pod):
			n.Movable = append(n.Movable, pod)
		case r.stopping(pod):
			n.Stopping = append(n.Stopping, pod)
		}
		r.readSurge(n, pod, asks)
		if protected := r.readProtection(n, pod, asks, completing); !protected {
			r.readBudgets(n, pod, awaited)
		}
	}
	n.RoomWantedBy = r.inv.wantsRoom(n, filler)
	r.readCost(ctx, n)
	return skipIgnored
}

func (r podReader) readSurge(n *Node, pod *corev1.Pod, asks keys.Pod) {
	if podutils.IsActive(pod) && (r.inv.Keys.MaySurge(asks, n.PoolKeys) || marks.IsReleased(pod)) {
		n.Surges = append(n.Surges, &Surge{Pod: pod, Node: n})
	}
}

// readProtection reports whether the pod has a user's do-not-disrupt.
func (r podReader) readProtection(n *Node, pod *corev1.Pod, asks keys.Pod, completing bool) bool {
	written := r.inv.unstamped(pod)
	if marks.Held(pod) && podutils.IsActive(pod) {
		n.Stamped = append(n.Stamped, pod)
	}
	switch {
	case asks.DoNotDisruptKey != "" && podutils.IsActive(pod):
		n.Protections = append(n.Protections, Protection{Pod: pod, Key: asks.DoNotDisruptKey, Completing: completing})
	case !podutils.IsDisruptable(written, r.clock, nil):
		n.Protections = append(n.Protections, Protection{Pod: pod, Key: v1.DoNotDisruptAnnotationKey, Until: protectedUntil(written), Completing: completing})
	default:
		return false
	}
	return true
}

func (r podReader) readCost(ctx context.Context, n *Node) {
	// It is no number under expireAfter: 0s.
	if left := disruptionutils.LifetimeRemaining(r.clock, nil, n.Claim); !math.IsNaN(left) {
		n.lifeLeft = left
	}
	pods := slices.Concat(n.Movable, n.Completing, n.Stopping)
	// The one minor that sorts by savings does not know that key, though the plugin's own core does.
	if r.inv.SortsBySavings {
		pods = lo.Map(pods, withoutDisruptionCost)
	}
	n.DisruptionCost = disruptionutils.ReschedulingCost(ctx, pods) * (math.Ceil(n.lifeLeft*lifetimeSteps) / lifetimeSteps)
}

func withoutDisruptionCost(pod *corev1.Pod, _ int) *corev1.Pod {
	if !lo.HasKey(pod.Annotations, core.DisruptionCostKey) {
		return pod
	}
	shown := *pod
	shown.Annotations = lo.OmitByKeys(pod.Annotations, []string{core.DisruptionCostKey})
	return &shown
}

// stopping goes by the deletionTimestamp, which is the end of the grace period.
func (r podReader) stopping(pod *corev1.Pod) bool {
	return podutils.IsTerminating(pod) && pod.DeletionTimestamp.After(r.clock.Now()) && !podutils.IsOwnedByDaemonSet(pod) && !podutils.IsOwnedByNode(pod)
}

func (r podReader) readPDBs(n *Node, pod *corev1.Pod) {
	pdbs := r.inv.pdbs.selecting(pod)
	if len(pdbs) == 0 {
		return
	}
	room := r.inv.roomFor(pod, pdbs[0])
	guarded, undrainable := !coreWouldEvict(pod, pdbs, room), !apiWouldEvict(pod, pdbs, room)
	// IsEvictable comes last, because it formats an error for each pod that does not tolerate core's taint.
	if !guarded && !undrainable || !podutils.IsEvictable(r.inv.unstamped(pod), r.clock, nil) {
		return
	}
	if guarded {
		n.Guarded = append(n.Guarded, Undrainable{Pod: pod, PDBs: pdbs})
	}
	if undrainable {
		n.Undrainable = append(n.Undrainable, Undrainable{Pod: pod, PDBs: pdbs})
	}
}

// readBudgets skips an awaited pod without a deadline, which ends by itself.
func (r podReader) readBudgets(n *Node, pod *corev1.Pod, awaited bool) {
	if !awaited {
		r.readPDBs(n, pod)
	} else if !n.Deadline.IsZero() {
		r.readLaterPDBs(n, pod)
	}
}

// readLaterPDBs leaves out a budget that is merely busy, since that may be open by the deadline.
func (r podReader) readLaterPDBs(n *Node, pod *corev1.Pod) {
	pdbs := r.inv.pdbs.selecting(pod)
	if len(pdbs) > 1 || len(pdbs) == 1 && !CanOpen(pdbs[0]) && !apiWouldEvict(pod, pdbs, pdbs[0].Status.DisruptionsAllowed) {
		n.GuardedLater = append(n.GuardedLater, Undrainable{Pod: pod, PDBs: pdbs})
	}
}

func protectedUntil(pod *corev1.Pod) time.Time {
	duration, err := time.ParseDuration(pod.Annotations[v1.DoNotDisruptAnnotationKey])
	if err != nil || pod.Status.StartTime == nil {
		return time.Time{}
	}
	return pod.Status.StartTime.Add(duration)
}

// frozenClock makes core's helpers judge every pod at the same moment.
type frozenClock struct {
	clock.RealClock
	now time.Time
}

func (c frozenClock) Now() time.Time                  { return c.now }
func (c frozenClock) Since(t time.Time) time.Duration { return c.now.Sub(t) }
