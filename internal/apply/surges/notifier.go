package surges

import (
	"fmt"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/metrics"
	"github.com/karpenter-scaledown/scaledown/internal/once"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// notifier publishes the events of surges, and counts each once.
type notifier struct {
	recorder events.Recorder
	// told are the released pods whose outcome has been announced.
	told once.Memory[types.UID]
}

func (nf *notifier) publish(s *inventory.Surge, eventType, reason, message string) {
	nf.recorder.Publish(events.Event{InvolvedObject: s.Subject(), Type: eventType, Reason: reason, Message: message})
}

func count(s *inventory.Surge, o metrics.SurgeOutcome) {
	metrics.Surges.Inc(metrics.SurgeLabels(s.Node.Claim.Labels[v1.NodePoolLabelKey], o))
}

func (nf *notifier) started(s *inventory.Surge, record marks.Released) {
	nf.told.Forget(s.Pod.UID)
	eventType, message := corev1.EventTypeNormal, fmt.Sprintf(
		"Node %s is to be removed. Pod %s runs on, and waits until %s for a Ready successor", s.Node.Name(), s.Pod.Name, words.Time(record.Deadline))
	if key := s.SoftSpreadAtRisk(); key != "" {
		eventType = corev1.EventTypeWarning
		message += fmt.Sprintf(". The ScheduleAnyway spread over %s counts both pods, and may end up less even. Give it nodeTaintsPolicy: Honor", key)
	}
	nf.publish(s, eventType, apis.EventSurgeStarted, message)
}

// ended takes the plan that ends an attempt.
func (nf *notifier) ended(nodes []*inventory.Node, plan surge.Plan) {
	failures := lo.KeyBy(plan.Failures, func(f surge.Failure) *corev1.Pod { return f.Pod })
	for _, n := range nodes {
		then := fmt.Sprintf(". Node %s %s", n.Name(), lo.Ternary(plan.Step == surge.Undo, "stays", "is drained all the same"))
		for _, s := range n.Surges {
			switch failure, failed := failures[s.Pod]; {
			case failed:
				nf.undone(s, lo.Ternary(failure.Late, metrics.SurgeTimedOut, metrics.SurgeCalledOff), failure.Why+then)
			case plan.Step == surge.Undo && s.Released():
				nf.undone(s, metrics.SurgeCalledOff, "it goes together with another pod: "+plan.Failures[0].String()+then)
			case s.State == inventory.SurgeServed:
				nf.served(s)
			case plan.Step == surge.Proceed && s.State == inventory.SurgeRefused:
				count(s, metrics.SurgeRefused)
			}
		}
	}
}

func (nf *notifier) served(s *inventory.Surge) {
	if nf.told.IsNews(s.Pod.UID) {
		count(s, metrics.SurgeSucceeded)
		nf.publish(s, corev1.EventTypeNormal, apis.EventSurgeSucceeded,
			fmt.Sprintf("A successor is Ready, so pod %s is evicted from node %s", s.Pod.Name, s.Node.Name()))
	}
}

// evicted tells the pod what core's drain would have.
func (nf *notifier) evicted(s *inventory.Surge) {
	nf.recorder.Publish(events.Event{
		InvolvedObject: s.Pod, Type: corev1.EventTypeNormal, Reason: events.Evicted,
		Message: fmt.Sprintf("Evicted pod: its successor is Ready. Its node, %s, is being removed; see kubectl scaledown why %[1]s", s.Node.Name()),
	})
}

// draining takes a deleted node, each of whose pods is evicted as soon as its own surge has ended.
func (nf *notifier) draining(nodes []*inventory.Node, failures []surge.Failure) {
	for _, n := range nodes {
		for _, s := range n.ReleasedSurges() {
			if failure, failed := lo.Find(failures, func(f surge.Failure) bool { return f.Pod == s.Pod }); failed {
				nf.undone(s, metrics.SurgeTimedOut, fmt.Sprintf("%s. Node %s is drained all the same", failure.Why, n.Name()))
			} else if s.State == inventory.SurgeServed {
				nf.served(s)
			}
		}
	}
}

// givenUp takes the nodes of a removal that is given up in the middle of its surge.
func (nf *notifier) givenUp(nodes []*inventory.Node, why string) {
	for _, n := range nodes {
		for _, s := range n.ReleasedSurges() {
			nf.undone(s, metrics.SurgeCalledOff, fmt.Sprintf("the removal is given up (%s). Node %s stays", why, n.Name()))
		}
	}
}

func (nf *notifier) undone(s *inventory.Surge, o metrics.SurgeOutcome, why string) {
	if !nf.told.IsNews(s.Pod.UID) {
		return
	}
	count(s, o)
	nf.publish(s, lo.Ternary(o == metrics.SurgeTimedOut, corev1.EventTypeWarning, corev1.EventTypeNormal), apis.EventSurgeUndone,
		fmt.Sprintf("The surge of pod %s is undone, because %s", s.Pod.Name, why))
}

// endPass forgets the pods that are no longer released.
func (nf *notifier) endPass(released []*inventory.Surge, now time.Time) {
	for _, s := range released {
		if nf.told.Told(s.Pod.UID) {
			nf.told.Note(s.Pod.UID)
		}
	}
	nf.told.EndPass(now)
}
