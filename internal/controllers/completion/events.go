package completion

import (
	"context"
	"fmt"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plan"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// stuckNotice is how long before its deadline a stuck pod is told. Most causes have passed by then.
const stuckNotice = 5 * time.Minute

var announcements = map[plan.Cause]string{
	plan.Wanted:     "Reopened to new pods: the node is no longer on its way out",
	plan.Surplus:    "Steering new pods elsewhere: the node is surplus, and can go once its on-completion pods have ended",
	plan.Drifted:    "Closed to new pods: the node has drifted, and is replaced once its on-completion pods have ended",
	plan.ScaledDown: "Closed to new pods: its NodePool was scaled down, and the node goes once its on-completion pods have ended",
}

// announce tells of a change in whether or how the node takes pods. The guest is the pod that it was reopened for.
func (c *Controller) announce(ctx context.Context, n *inventory.Node, after inventory.TaintState, cause plan.Cause, guest *corev1.Pod) {
	same := after.Admission == n.Admission && after.TaintedAt.Equal(n.TaintedAt) && after.Reopened == n.Reopened && after.OwnCordon == n.OwnCordon
	if same || n.Leaving() {
		return
	}
	reason, message := lo.Ternary(cause == plan.Wanted, apis.EventReopened, apis.EventAwaitingCompletion), announcements[cause]
	if guest != nil {
		reason, message = apis.EventReopened, fmt.Sprintf("Reopened for pod %s, which can run nowhere else; the node closes again afterwards, with the same deadline", klog.KObj(guest))
	} else if after.OwnCordon {
		message += ". It is cordoned, because a NoSchedule taint would shut out a DaemonSet"
	}
	log.FromContext(ctx).Info("changed awaiting-completion taint", "Node", klog.KObj(n.Node), "effect", cause.Admission(), "why", message)
	for _, object := range []client.Object{n.Node, n.Claim} {
		c.recorder.Publish(events.Event{InvolvedObject: object, Type: corev1.EventTypeNormal, Reason: reason, Message: message})
	}
}

// podWarning tells a pod when it loses its protection.
type podWarning struct {
	pod     *corev1.Pod
	message string
}

// warning is a podWarning that does not keep the pod in memory.
type warning struct {
	pod     types.UID
	message string
}

func warningsFor(n *inventory.Node, state inventory.TaintState, now time.Time) []podWarning {
	var warnings []podWarning
	for _, pod := range n.Completing {
		if state.Admission == inventory.Closed {
			until := ", with no deadline"
			if deadline := state.DeadlineUnder(inventory.MaxWait(n.PoolKeys, n.Claim)); !deadline.IsZero() {
				until = fmt.Sprintf(" until %s; after that the pod can be evicted", deadline.UTC().Format(time.RFC3339))
			}
			warnings = append(warnings, podWarning{pod, fmt.Sprintf("Node %s is closed and waits for this pod to end%s", n.Node.Name, until)})
		}
		if stuck := inventory.StuckOn(pod, n.Node); inventory.Passed(stuck.Deadline, now.Add(stuckNotice)) {
			warnings = append(warnings, podWarning{pod, fmt.Sprintf("This pod cannot end while %s; if that lasts until %s, the pod can be evicted",
				stuck.Cause, stuck.Deadline.UTC().Format(time.RFC3339))})
		}
	}
	return warnings
}

// tell publishes the warnings that are new. That covers a changed deadline, and a pod that arrives after the closing.
func (c *Controller) tell(warnings []podWarning) {
	told := sets.New[warning]()
	for _, w := range warnings {
		key := warning{w.pod.UID, w.message}
		if told.Insert(key); !c.told.Has(key) {
			c.recorder.Publish(events.Event{InvolvedObject: w.pod, Type: corev1.EventTypeNormal, Reason: apis.EventAwaitingCompletion, Message: w.message})
		}
	}
	c.told = told
}
