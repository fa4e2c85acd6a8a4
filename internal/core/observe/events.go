package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/engine"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// evictionAge is how old a plan may be that an evicted pod's event takes its cause from.
const evictionAge = 10 * time.Second

// Listener is a recorder that overhears the events which core publishes, and may reword them.
type Listener struct {
	events.Recorder
	Hear func(*events.Event)
}

// Publish implements events.Recorder.
func (l Listener) Publish(all ...events.Event) {
	for _, e := range all {
		l.Hear(&e)
		l.Recorder.Publish(e)
	}
}

// Recorder returns a recorder for core that reports what its events alone tell, and gives an eviction its true cause.
func Recorder(ctx context.Context, inner events.Recorder, engine *engine.Engine) events.Recorder {
	return Listener{Recorder: inner, Hear: func(e *events.Event) {
		if heard := eventIn(*e); heard != nil {
			engine.Report(heard)
		}
		if pod, ok := e.InvolvedObject.(*corev1.Pod); ok && e.Reason == events.Evicted {
			e.Message = cmp.Or(evictionMessage(ctx, engine, pod), e.Message)
		}
	}}
}

// eventIn returns what one of core's events tells the ledger, or nil.
func eventIn(e events.Event) removal.Event {
	switch object := e.InvolvedObject.(type) {
	case *v1.NodeClaim:
		if e.Reason == events.InsufficientCapacityError {
			return removal.LaunchFailed{Claim: object.Name, Error: core.CapacityError.ReplaceAllString(e.Message, "")}
		}
		if strings.HasPrefix(e.Message, core.NoInstanceTypesText) {
			return removal.NoInstanceTypes{Pool: object.Labels[v1.NodePoolLabelKey]}
		}
	case *corev1.Node:
		if match := core.AwaitedVolumes.FindStringSubmatch(e.Message); match != nil {
			names := slices.Sorted(strings.SplitSeq(match[1], ", "))
			// Which five of more core names is up to chance.
			if others, err := strconv.Atoi(match[2]); err == nil {
				return removal.AwaitsVolumes{Node: object.UID, Count: len(names) + others}
			}
			return removal.AwaitsVolumes{Node: object.UID, Names: names, Count: len(names)}
		}
	case *corev1.Pod:
		if match := core.NominatedClaim.FindStringSubmatch(e.Message); match != nil {
			return removal.Nominated{Claim: match[1], Pod: client.ObjectKeyFromObject(object)}
		}
	}
	return nil
}

// evictionMessage begins as core's does. Core says "Forceful Termination" of every removal that is not one of its
// commands, and names no node. The result is empty if no removal is known.
func evictionMessage(ctx context.Context, engine *engine.Engine, pod *corev1.Pod) string {
	r, known := committedOn(engine.Latest(evictionAge), pod.Spec.NodeName)
	if !known {
		plan, _ := engine.Plan(ctx)
		if r, known = committedOn(plan, pod.Spec.NodeName); !known {
			return ""
		}
	}
	return fmt.Sprintf("%s%s. Its node, %s, is being removed; see kubectl scaledown why %[3]s", core.EvictedText, words.Printable(string(r.Cause())), pod.Spec.NodeName)
}

// committedOn finds the removal that drains a Node. The plan may be nil.
func committedOn(plan *removal.Plan, node string) (removal.Removal, bool) {
	if plan == nil {
		return removal.Removal{}, false
	}
	return lo.Find(plan.Removals, func(r removal.Removal) bool {
		return r.Phase() == v1alpha1.PhaseCommitted && slices.ContainsFunc(r.Record.Spec.Nodes, func(n v1alpha1.Node) bool { return n.Node == node })
	})
}
