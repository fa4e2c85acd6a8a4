package completion

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// stuckNotice is how long before its deadline a stuck pod is told. Most causes have passed by then.
const stuckNotice = 5 * time.Minute

// podWarning tells a pod when it loses its protection.
type podWarning struct {
	pod     *corev1.Pod
	message string
}

// warningKey stands for a podWarning without keeping the pod in memory.
type warningKey struct {
	pod     types.UID
	message string
}

func (w podWarning) key() warningKey { return warningKey{w.pod.UID, w.message} }

func (w podWarning) event() events.Event {
	return events.Event{InvolvedObject: w.pod, Type: corev1.EventTypeNormal, Reason: apis.EventAwaitingCompletion, Message: w.message}
}

func closedWarning(pod *corev1.Pod, deadline time.Time) podWarning {
	until := ", with no deadline"
	if !deadline.IsZero() {
		until = fmt.Sprintf(" until %s; after that the pod can be evicted", deadline.UTC().Format(time.RFC3339))
	}
	return podWarning{pod, fmt.Sprintf("Node %s is closed and waits for this pod to end%s", pod.Spec.NodeName, until)}
}

func pausedWarning(pod *corev1.Pod) podWarning {
	return podWarning{pod, fmt.Sprintf("Node %s is closed, and a pause has stopped the clock; this pod is told its new deadline when that ends", pod.Spec.NodeName)}
}

func drainingWarning(pod *corev1.Pod, signal time.Time) podWarning {
	return podWarning{pod, fmt.Sprintf("Node %s is being removed, and its terminationGracePeriod lets this pod run until %s; it is then told to stop",
		pod.Spec.NodeName, signal.UTC().Format(time.RFC3339))}
}

func warningsFor(n *inventory.Node, state inventory.TaintState, now time.Time) []podWarning {
	var warnings []podWarning
	terms := n.TermsUnder(state)
	for _, pod := range n.Completing {
		switch signal := terms.SignalAt(pod); {
		case n.Deleting && !signal.Equal(terms.DeadlineOf(pod)):
			warnings = append(warnings, drainingWarning(pod, signal))
		case signal.IsZero() && !terms.PausedAt.IsZero():
			warnings = append(warnings, pausedWarning(pod))
		case state.TaintMode == inventory.Closed:
			warnings = append(warnings, closedWarning(pod, signal))
		}
		if stuck := inventory.StuckOn(pod, n.Node); inventory.Passed(stuck.Deadline, now.Add(stuckNotice)) {
			warnings = append(warnings, podWarning{pod, fmt.Sprintf("This pod cannot end while %s; if that lasts until %s, the pod can be evicted",
				stuck.Cause, stuck.Deadline.UTC().Format(time.RFC3339))})
		}
	}
	return warnings
}

// deliverDeadline does not leave the events to the recorder's queue: after a crash, the next leader could find the
// deadline passed and drain the node with nobody told.
func (c *Controller) deliverDeadline(ctx context.Context, n *inventory.Node, closure *marks.Closure) error {
	terms := n.TermsUnder(inventory.TaintState{TaintMode: inventory.Closed, TaintedAt: closure.Since, Closure: closure})
	for _, pod := range n.Completing {
		w := closedWarning(pod, terms.SignalAt(pod))
		// A namespace that is being deleted takes no events, and takes the pod with it.
		if err := c.recorder.Deliver(ctx, w.event()); err != nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			return fmt.Errorf("telling pod %s its deadline, which does not count until then, %w", klog.KObj(pod), err)
		}
		c.told.Note(w.key())
	}
	return nil
}

// tell publishes the warnings that are new. That covers a later deadline, and a pod that arrives after the closing.
func (c *Controller) tell(warnings []podWarning, now time.Time) {
	for _, w := range warnings {
		if c.told.IsNews(w.key()) {
			c.recorder.Publish(w.event())
		}
	}
	c.told.EndPass(now)
}
