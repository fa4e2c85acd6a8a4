package decide

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// The rules word their blockers for the extension. This file adds what is different beside an unmodified Karpenter.

// BesideStock returns the way out with a word on any part of it that needs the extension.
func (w WayOut) BesideStock() WayOut {
	switch w {
	case changePolicy, waitForQuiet:
		return w + " That key needs the extension."
	case lowerReplicas:
		return w + " Without the extension, that command needs --stock."
	default:
		return w
	}
}

// besideStock completes the blockers that a rule has just found.
func (s subject) besideStock(found []Blocker) []Blocker {
	if !s.cycle.inv.Keys.Stock {
		return found
	}
	for i := range found {
		b := &found[i]
		b.WayOut = b.WayOut.BesideStock()
		switch b.Reason {
		case apis.ReasonAwaitingCompletion:
			if pods := podObjects(b.among(exposedPods(s.cycle.inv, s.Node))); len(pods) > 0 {
				b.exposed(say(notWritten + "can evict ").naming(pods))
			}
			s.warnOfDrains(b)
		case apis.ReasonPaused:
			b.Sentence = append(b.Sentence, say(". Without the extension, expiry and the scale-down of a static pool go on"))
			if s.Initialized && !s.KeptFromStock() && s.cycle.inv.Now.Sub(lo.Latest(s.Pause.Since, s.Node.Node.CreationTimestamp.Time)) > stampTime {
				b.exposed(say(notWritten + "can remove the node"))
			}
		case apis.ReasonDoNotDisruptPod:
			s.warnOfMissingStamps(b)
		case apis.ReasonScaleDownDisabledAnnotation:
			if s.DisabledBy == apis.AutoscalerScaleDownDisabledAnnotationKey && !s.Held {
				b.exposed(say(notWritten + "can remove the node"))
			}
		}
	}
	return found
}

const notWritten = ". But the companion has stopped, or could not write its do-not-disrupt, so Karpenter "

// exposed says that the blocker does not in fact keep what it names.
func (b *Blocker) exposed(why Clause) {
	b.Routine, b.Brief = false, "NOT PROTECTED; "+strings.TrimPrefix(b.Brief, "NOT PROTECTED; ")
	b.Sentence = append(b.Sentence, why)
}

// among returns those of the pods that the blocker is about.
func (b *Blocker) among(pods []*corev1.Pod) []*corev1.Pod {
	return lo.Filter(pods, func(pod *corev1.Pod, _ int) bool {
		return slices.ContainsFunc(b.Objects, func(o Object) bool { return o.Object == inventory.Object(pod) })
	})
}

// warnOfDrains names the removals from which no stamp keeps the node's jobs.
func (s subject) warnOfDrains(b *Blocker) {
	tolerating := lo.Filter(b.among(s.Awaited), func(pod *corev1.Pod, _ int) bool {
		return podutils.ToleratesDisruptedNoScheduleTaint(pod)
	})
	grace := s.Claim.Spec.TerminationGracePeriod
	if wait := inventory.MaxWait(s.PoolKeys, s.Claim); s.Pool != nil && s.Pool.Static() && !s.Leaving() &&
		grace != nil && (wait == nil || *wait > grace.Duration) {
		b.Sentence = append(b.Sentence, say(". If replicas is lowered, Karpenter may drain the node at once, "+
			"and kills its jobs after its terminationGracePeriod, %s", grace.Duration))
	}
	if len(tolerating) == 0 {
		return
	}
	warning := say(". In a drain, Karpenter does not wait for pods that tolerate %s: ", v1.DisruptedTaintKey).naming(podObjects(tolerating))
	if s.Deleting {
		b.exposed(warning)
	} else {
		b.Sentence = append(b.Sentence, warning)
	}
}

// warnOfMissingStamps names those of the blocker's pods that only a key protects which Karpenter does not read.
func (s subject) warnOfMissingStamps(b *Blocker) {
	bare := b.among(lo.FilterMap(s.Protections, func(p inventory.Protection, _ int) (*corev1.Pod, bool) {
		return p.Pod, p.Key != v1.DoNotDisruptAnnotationKey && !marks.Kept(p.Pod) && stampOverdue(s.cycle.inv, p.Pod)
	}))
	if len(bare) > 0 && (!s.KeptFromStock() || s.Deleting) {
		b.exposed(say(notWritten + "can evict ").naming(podObjects(bare)))
	}
}
