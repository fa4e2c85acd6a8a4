package steering

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	coreapis "sigs.k8s.io/karpenter/pkg/apis"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Marking is the taint, the cordon and the record that a Node should have.
type Marking struct {
	// Effect is empty for no taint.
	Effect corev1.TaintEffect
	Since  time.Time
	// Closure is nil unless the node is closed. It says whether the node needs our cordon.
	Closure *marks.Closure
}

// Closer works out markings from the time and from the DaemonSets that a taint might shut out.
type Closer struct {
	Now        time.Time
	DaemonSets []appsv1.DaemonSet
	// DaemonSetsUnread means that they may not be read, so that the taint might shut one out.
	DaemonSetsUnread bool
}

// Mark returns the marking of a node that is wanted gone for that cause, and may be reopened for a pending pod.
func (c Closer) Mark(n *inventory.Node, cause Cause, reopened bool) Marking {
	want := cause.TaintMode()
	m := Marking{Effect: corev1.TaintEffect(want), Since: n.TaintedAt}
	if n.TaintMode != want || m.Since.IsZero() {
		m.Since = c.nextSecond()
	}
	if want != inventory.Closed {
		return m
	}
	m.Closure = c.record(n, m.Since, cause)
	// Such a DaemonSet shows only in its pod, which is away for a moment in each roll. So the record remembers it.
	m.Closure.ForeignDaemonSet = m.Closure.ForeignDaemonSet || slices.ContainsFunc(n.Pods, func(pod *corev1.Pod) bool {
		return keys.OfDaemonSet(pod) && !podutils.IsOwnedByDaemonSet(pod) && !toleratesClosing(pod.Spec)
	})
	byCordon := m.Closure.ForeignDaemonSet || c.DaemonSetsUnread ||
		slices.ContainsFunc(c.DaemonSets, func(d appsv1.DaemonSet) bool { return shutsOut(&d, n.Node) })
	if byCordon || reopened {
		m.Effect = corev1.TaintEffectPreferNoSchedule
	}
	m.Closure.Cordoned = byCordon && !reopened && !n.Cordoned
	return m
}

// MarkLeaving returns the marking of a closed node whose removal has begun. Only its deadline still changes: without
// the taint, overdue pods would get their protection back in mid-drain.
func (c Closer) MarkLeaving(n *inventory.Node) Marking {
	m := c.Mark(n, Drifted, false)
	if !n.Reopened {
		m.Effect, m.Closure.Cordoned = taintOn(n.Node).Effect, n.OwnCordon
	}
	return m
}

// record returns the node's record with the deadline that follows from the pool's present wait.
func (c Closer) record(n *inventory.Node, since time.Time, cause Cause) *marks.Closure {
	record := &marks.Closure{Since: since.UTC(), ForeignDaemonSet: lo.FromPtr(n.Closure).ForeignDaemonSet}
	wait := inventory.MaxWait(n.PoolKeys, n.Claim)
	if wait == nil || n.PoolKeys.MaxCompletionWait == nil && !takesDefaultWait(n, cause) {
		return record
	}
	record.Wait, record.Deadline = &metav1.Duration{Duration: *wait}, n.Deadline.UTC()
	shortened := n.Closure != nil && n.Closure.Wait != nil && *wait < n.Closure.Wait.Duration
	if n.Deadline.IsZero() || shortened && (!n.Overdue || n.Waiting()) {
		record.Deadline = c.nextSecond().Add(*wait).UTC()
	} else if left := n.LeftAtPause(n.Completing); n.Pause == nil && !n.PausedAt.IsZero() && left > 0 {
		record.Deadline = c.nextSecond().Add(left).UTC()
	}
	if n.Pause != nil {
		record.PausedAt = lo.CoalesceOrEmpty(n.PausedAt, n.Pause.Since).Truncate(time.Second).UTC()
	}
	return record
}

// takesDefaultWait reports whether the node's terminationGracePeriod bounds its wait. It does not for age and requests,
// which are no reason to end a job. A node that is leaving, or is replaced "now", keeps what it had, whatever it was closed for.
func takesDefaultWait(n *inventory.Node, cause Cause) bool {
	if n.Leaving() || cause == Drifted && n.ReplaceNow() {
		return lo.FromPtr(n.Closure).Wait != nil
	}
	return cause != Drifted || n.DueWithGroup() == inventory.NotDue
}

// nextSecond rounds up to what the API keeps, so that no deadline comes early.
func (c Closer) nextSecond() time.Time { return c.Now.Add(time.Second - 1).Truncate(time.Second) }

// shutsOut reports whether the NoSchedule taint would keep a DaemonSet off a node that it otherwise runs on.
func shutsOut(daemonSet *appsv1.DaemonSet, node *corev1.Node) bool {
	spec := daemonSet.Spec.Template.Spec
	if toleratesClosing(spec) || spec.NodeName != "" && spec.NodeName != node.Name {
		return false
	}
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: spec}).Match(node)
	// The DaemonSet controller adds tolerations for Kubernetes' own taints, and core's come and go.
	return matches && inventory.Tolerates(spec.Tolerations, lo.Reject(node.Spec.Taints, func(taint corev1.Taint, _ int) bool {
		return strings.HasPrefix(taint.Key, "node.kubernetes.io/") || strings.HasPrefix(taint.Key, coreapis.Group+"/")
	}))
}

func toleratesClosing(spec corev1.PodSpec) bool {
	return inventory.Tolerates(spec.Tolerations, []corev1.Taint{{Key: apis.AwaitingCompletionTaintKey, Effect: corev1.TaintEffectNoSchedule}})
}

func isOurTaint(taint corev1.Taint) bool { return taint.Key == apis.AwaitingCompletionTaintKey }

func taintOn(node *corev1.Node) corev1.Taint {
	return lo.FindOrElse(node.Spec.Taints, corev1.Taint{}, isOurTaint)
}

// Apply returns a copy of the Node with the marking, or nil if it has that already.
func (m Marking) Apply(n *inventory.Node) *corev1.Node {
	node := &corev1.Node{ObjectMeta: *n.Node.ObjectMeta.DeepCopy(), Spec: *n.Node.Spec.DeepCopy(), Status: n.Node.Status}
	want, has := corev1.Taint{Key: apis.AwaitingCompletionTaintKey, Effect: m.Effect, TimeAdded: &metav1.Time{Time: m.Since}}, taintOn(node)
	if lo.FromPtr(m.Closure).Cordoned {
		want.Value = marks.CordonedTaintValue
	}
	if want.Effect != has.Effect || m.Effect != "" && (!m.Since.Equal(n.TaintedAt) || want.Value != has.Value) {
		if node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isOurTaint); m.Effect != "" {
			node.Spec.Taints = append(node.Spec.Taints, want)
		}
	}
	node.Spec.Unschedulable = n.Cordoned || lo.FromPtr(m.Closure).Cordoned
	marks.SetClosure(node, m.Closure)
	if equality.Semantic.DeepEqual(node.Spec, n.Node.Spec) && maps.Equal(node.Annotations, n.Node.Annotations) {
		return nil
	}
	return node.DeepCopy()
}
