package inventory

import (
	"context"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	disruptionutils "sigs.k8s.io/karpenter/pkg/utils/disruption"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/keys"
)

// lifetimeSteps coarsens the expiry discount. Taken exactly, it would tell apart nodes that were launched a second
// apart, and zone balance would never get a say among busy nodes.
const lifetimeSteps = 10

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

// podReader sorts the pods of a node into the lists of its sheet.
type podReader struct {
	keys  keys.Reader
	pdbs  pdbIndex
	clock clock.Clock
}

func (r podReader) read(ctx context.Context, n *Node, pods []*corev1.Pod) {
	n.Pods = pods
	pool := n.PoolKeys
	for _, pod := range pods {
		if podutils.IsTerminal(pod) {
			continue
		}
		asks := r.keys.Pod(pod)
		completing := asks.OnCompletion(pool) && podutils.IsActive(pod)
		if completing {
			n.Completing = append(n.Completing, pod)
		} else if podutils.IsReschedulable(pod) && !asks.SkipReschedule {
			n.Movable = append(n.Movable, pod)
		} else if r.stopping(pod) && (!asks.SkipReschedule || asks.OnCompletion(pool)) {
			n.Stopping = append(n.Stopping, pod)
		}
		switch {
		case asks.DoNotDisruptKey != "" && podutils.IsActive(pod):
			n.Protections = append(n.Protections, Protection{Pod: pod, Key: asks.DoNotDisruptKey, Completing: completing})
		case !podutils.IsDisruptable(pod, r.clock, nil):
			n.Protections = append(n.Protections, Protection{Pod: pod, Key: v1.DoNotDisruptAnnotationKey, Until: protectedUntil(pod), Completing: completing})
		case !completing || n.Overdue:
			r.readPDBs(n, pod)
		}
	}
	lifetime := math.Ceil(disruptionutils.LifetimeRemaining(r.clock, nil, n.Claim)*lifetimeSteps) / lifetimeSteps
	if !math.IsNaN(lifetime) { // expireAfter: 0s
		n.DisruptionCost = disruptionutils.ReschedulingCost(ctx, slices.Concat(n.Movable, n.Completing, n.Stopping)) * lifetime
	}
}

// stopping goes by the deletionTimestamp, which is the end of the grace period.
func (r podReader) stopping(pod *corev1.Pod) bool {
	return podutils.IsTerminating(pod) && pod.DeletionTimestamp.After(r.clock.Now()) && !podutils.IsOwnedByDaemonSet(pod) && !podutils.IsOwnedByNode(pod)
}

func (r podReader) readPDBs(n *Node, pod *corev1.Pod) {
	pdbs := r.pdbs.selecting(pod)
	if len(pdbs) == 0 || !podutils.IsEvictable(pod, r.clock, nil) {
		return
	}
	if !coreWouldEvict(pod, pdbs) {
		n.Guarded = append(n.Guarded, Undrainable{Pod: pod, PDBs: pdbs})
	}
	if !apiWouldEvict(pod, pdbs) {
		n.Undrainable = append(n.Undrainable, Undrainable{Pod: pod, PDBs: pdbs})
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
