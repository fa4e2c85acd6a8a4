package status

import (
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

const (
	// memory is how long an object must have blocked nothing before it is told again. It spares a PDB that flaps.
	memory = time.Hour
	// eventsPerPass stays well within the recorder's queue, which drops what does not fit.
	eventsPerPass = 200
)

// notifier tells the owners of blocking pods and PDBs, who may see nothing outside their namespace.
type notifier struct {
	recorder events.Recorder
	lastSeen map[types.UID]time.Time
	// warned are the pods that know that their skip-reschedule is ignored.
	warned sets.Set[types.UID]
	// unusedLabels are those that pools have been warned of.
	unusedLabels sets.Set[unusedLabel]
	// refusals are those that workloads have been warned of.
	refusals sets.Set[surgeRefusal]
}

type surgeRefusal struct {
	subject types.UID
	why     inventory.Obstacle
}

type unusedLabel struct {
	pool          types.UID
	reason, label string
}

func (t *notifier) notify(inv *inventory.Inventory, reports []explain.Report) {
	if t.lastSeen == nil {
		t.lastSeen = map[types.UID]time.Time{}
	}
	maps.DeleteFunc(t.lastSeen, func(_ types.UID, at time.Time) bool { return inv.Now.Sub(at) > memory })
	room := eventsPerPass
	for i, n := range inv.Nodes {
		for _, b := range reports[i].Blockers {
			kind := culprit(n, b.Reason)
			for _, object := range b.Objects {
				if _, told := t.lastSeen[object.GetUID()]; object.Kind != kind || !told && room == 0 {
					continue
				} else if !told {
					room--
					t.recorder.Publish(events.Event{
						InvolvedObject: object.Object, Type: corev1.EventTypeNormal, Reason: apis.EventBlocksDisruption,
						Message: fmt.Sprintf("This %s keeps node %s from being removed (%s). %s", kind, n.Name(), b.Reason, b.WayOut),
					})
				}
				t.lastSeen[object.GetUID()] = inv.Now
			}
		}
	}
}

// warnSkipIgnored is here and not with the other Warnings, because it can become true without any change to the pod.
func (t *notifier) warnSkipIgnored(inv *inventory.Inventory) {
	warned, room := sets.New[types.UID](), eventsPerPass
	for _, pod := range inv.SkipIgnored {
		if !t.warned.Has(pod.UID) {
			if room--; room < 0 {
				continue
			}
			t.recorder.Publish(events.Event{InvolvedObject: pod, Type: corev1.EventTypeWarning, Reason: apis.EventSkipRescheduleIgnored, Message: keys.SkipIgnoredMessage})
		}
		warned.Insert(pod.UID)
	}
	t.warned = warned
}

// warnSurgeRefused tells of a lasting obstacle at once, and of one that passes only while the node is wanted gone.
func (t *notifier) warnSurgeRefused(reports []explain.Report) {
	warned, room := sets.New[surgeRefusal](), eventsPerPass
	for _, r := range reports {
		for _, s := range r.Node.SurgesIn(inventory.SurgeRefused) {
			key := surgeRefusal{subject: s.Subject().GetUID(), why: s.Why}
			if !t.refusals.Has(key) && !warned.Has(key) {
				if room == 0 || s.Why.Passes() && r.Cause == decide.CauseNone {
					continue
				}
				room--
				t.recorder.Publish(events.Event{InvolvedObject: s.Subject(), Type: corev1.EventTypeWarning, Reason: apis.EventSurgeRefused, Message: explain.SurgeRefused(s)})
			}
			warned.Insert(key)
		}
	}
	t.refusals = warned
}

// warnUnusedLabels warns once for each value, even if the pool loses all its nodes in between.
func (t *notifier) warnUnusedLabels(inv *inventory.Inventory) {
	warned := sets.New[unusedLabel]()
	warn := func(pool *inventory.Pool, reason, label string, unused bool, word func(*inventory.Pool) string) {
		key := unusedLabel{pool: pool.UID, reason: reason, label: label}
		if unused && !t.unusedLabels.Has(key) {
			t.recorder.Publish(events.Event{InvolvedObject: pool.NodePool, Type: corev1.EventTypeWarning, Reason: reason, Message: word(pool)})
		}
		if unused || t.unusedLabels.Has(key) {
			warned.Insert(key)
		}
	}
	for _, pool := range inv.Pools {
		warn(pool, apis.EventGroupLabelUnused, pool.Keys.GroupLabel, pool.GroupLabelUnused, explain.UnusedGroupLabel)
		warn(pool, apis.EventDomainLabelUnused, pool.Keys.Rollout.DomainLabel, pool.DomainLabelUnused, explain.UnusedDomainLabel)
	}
	t.unusedLabels = warned
}

// culprit is the kind of object to tell of a blocker, if any.
func culprit(n *inventory.Node, reason apis.Reason) string {
	switch reason {
	case apis.ReasonPodDisruptionBudget, apis.ReasonMultiplePodDisruptionBudgets:
		return "PodDisruptionBudget"
	case apis.ReasonDoNotDisruptPod:
		return "Pod"
	case apis.ReasonAwaitingCompletion:
		// A job on a node that nobody wants gone is only running.
		if awaited(n) {
			return "Pod"
		}
	}
	return ""
}
