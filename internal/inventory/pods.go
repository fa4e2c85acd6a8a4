package inventory

import (
	"context"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/utils/clock"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	disruptionutils "sigs.k8s.io/karpenter/pkg/utils/disruption"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"
)

// lifetimeSteps coarsens the expiry discount. Taken exactly, it would tell apart nodes that were launched a second
// apart, and zone balance would never get a say among busy nodes.
const lifetimeSteps = 10

// Protection is a pod with an active do-not-disrupt.
type Protection struct {
	Pod *corev1.Pod
	// Until is zero unless the annotation holds a duration and the pod has started.
	Until time.Time
}

// podReader sorts the pods of a node into the lists of its sheet.
type podReader struct {
	pdbs  pdbIndex
	clock clock.Clock
}

func newPodReader(pdbs []*policyv1.PodDisruptionBudget, now time.Time) podReader {
	return podReader{pdbs: newPDBIndex(pdbs), clock: frozenClock{now: now}}
}

func (r podReader) read(ctx context.Context, n *Node, pods []*corev1.Pod) {
	for _, pod := range pods {
		if podutils.IsTerminal(pod) {
			continue
		}
		if podutils.IsReschedulable(pod) {
			n.Movable = append(n.Movable, pod)
		}
		if !podutils.IsDisruptable(pod, r.clock, nil) {
			n.Protections = append(n.Protections, Protection{Pod: pod, Until: protectedUntil(pod)})
		} else if pdbs := r.pdbs.blocking(pod); len(pdbs) > 0 && podutils.IsEvictable(pod, r.clock, nil) {
			n.Undrainable = append(n.Undrainable, Undrainable{Pod: pod, PDBs: pdbs})
		}
	}
	lifetime := math.Ceil(disruptionutils.LifetimeRemaining(r.clock, nil, n.Claim)*lifetimeSteps) / lifetimeSteps
	if !math.IsNaN(lifetime) { // expireAfter: 0s
		n.DisruptionCost = disruptionutils.ReschedulingCost(ctx, n.Movable) * lifetime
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
