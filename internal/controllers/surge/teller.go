package surge

import (
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/metrics"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// outcome is a value of the metric's label.
type outcome string

const (
	succeeded outcome = "succeeded"
	timedOut  outcome = "timed_out"
	calledOff outcome = "called_off"
	refused   outcome = "refused"
)

// teller publishes the events of surges, and counts each once.
type teller struct {
	recorder events.Recorder
	// told are the released pods whose undoing has been announced.
	told sets.Set[types.UID]
}

func (t *teller) publish(s *inventory.Surge, eventType, reason, message string) {
	t.recorder.Publish(events.Event{InvolvedObject: s.Subject(), Type: eventType, Reason: reason, Message: message})
}

func count(s *inventory.Surge, o outcome) {
	metrics.Surges.Inc(map[string]string{metrics.NodePool: s.Node.Claim.Labels[v1.NodePoolLabelKey], metrics.Outcome: string(o)})
}

func (t *teller) started(s *inventory.Surge, record marks.Released) {
	t.told.Delete(s.Pod.UID)
	t.publish(s, corev1.EventTypeNormal, apis.EventSurgeStarted, fmt.Sprintf(
		"Node %s is to be removed. Pod %s runs on, and waits until %s for a Ready successor", s.Node.Name(), s.Pod.Name, words.Time(record.Deadline)))
}

// ended takes the plan that ends an attempt.
func (t *teller) ended(nodes []*inventory.Node, plan surge.Plan) {
	failures := lo.KeyBy(plan.Failures, func(f surge.Failure) *corev1.Pod { return f.Pod })
	for _, n := range nodes {
		then := fmt.Sprintf(". Node %s %s", n.Name(), lo.Ternary(plan.Step == surge.Undo, "stays", "is drained all the same, since its NodePool must reach its replicas"))
		for _, s := range n.Surges {
			switch failure, failed := failures[s.Pod]; {
			case failed:
				t.undone(s, lo.Ternary(failure.Late, timedOut, calledOff), failure.Why+then)
			case plan.Step == surge.Undo && s.Released():
				t.undone(s, calledOff, "it goes together with another pod: "+plan.Failures[0].String()+then)
			case s.State == inventory.SurgeServed:
				count(s, succeeded)
				t.publish(s, corev1.EventTypeNormal, apis.EventSurgeSucceeded, fmt.Sprintf("A successor is Ready, so pod %s is evicted from node %s", s.Pod.Name, n.Name()))
			case plan.Step == surge.Proceed && s.State == inventory.SurgeRefused:
				count(s, refused)
			}
		}
	}
}

func (t *teller) undone(s *inventory.Surge, o outcome, why string) {
	if t.told.Has(s.Pod.UID) {
		return
	}
	t.told.Insert(s.Pod.UID)
	count(s, o)
	t.publish(s, lo.Ternary(o == timedOut, corev1.EventTypeWarning, corev1.EventTypeNormal), apis.EventSurgeUndone,
		fmt.Sprintf("The surge of pod %s is undone, because %s", s.Pod.Name, why))
}

func (t *teller) keepOnly(released []*inventory.Surge) {
	t.told = t.told.Intersection(sets.New(lo.Map(released, func(s *inventory.Surge, _ int) types.UID { return s.Pod.UID })...))
}
