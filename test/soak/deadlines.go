package soak

import (
	"regexp"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// A notice is what an event told a job.
type notice struct {
	// deadline is zero for "no deadline".
	deadline time.Time
	// replacedAt is when the job was told otherwise.
	replacedAt time.Time
}

// A wait is a value of max-completion-wait, and the time for which the pool had it.
type wait struct {
	value       string
	from, until time.Time
}

var deadlineText = regexp.MustCompile(`waits for this pod to end(?: until (\S+);|, with no deadline)`)

func (r *Replay) applyEvent(event *corev1.Event) {
	job, match := r.pods[event.InvolvedObject.Name], deadlineText.FindStringSubmatch(event.Message)
	if event.Reason != apis.EventAwaitingCompletion || job == nil || match == nil {
		return
	}
	deadline, _ := time.Parse(time.RFC3339, match[1])
	if last := len(job.told) - 1; last >= 0 {
		job.told[last].replacedAt = r.now
	}
	job.told = append(job.told, notice{deadline: deadline})
	r.note("%s told of deadline %s", job.Name, lo.CoalesceOrEmpty(match[1], "none"))
}

func (r *Replay) trackWait(p *pool) {
	value, last := p.Annotations[apis.MaxCompletionWaitAnnotationKey], len(p.waits)-1
	if last >= 0 {
		if p.waits[last].value == value {
			return
		}
		p.waits[last].until = r.now
		r.note("%s waits for %q", p.Name, value)
	}
	p.waits = append(p.waits, wait{value: value, from: r.now})
}

// checkDeadline judges a job that was stopped. The deadline must have been told, and must also be a fair one: otherwise
// a controller could name a time in the past and evict at once.
func (r *Replay) checkDeadline(job *pod, n *node) {
	deadlines := lo.FilterMap(job.told, func(told notice, _ int) (time.Time, bool) {
		return told.deadline, !told.deadline.IsZero() && (told.replacedAt.IsZero() || r.lately(told.replacedAt))
	})
	told, fair := lo.Earliest(deadlines...), r.earliestFairDeadline(n)
	switch {
	case told.IsZero():
		r.violate(JobEvicted, "%s was stopped on %s, and had been told no deadline", job.Name, n.Name)
	case fair.IsZero():
		r.violate(JobEvicted, "%s was stopped on %s, which was not closed under a max-completion-wait", job.Name, n.Name)
	case lo.EveryBy(deadlines, func(deadline time.Time) bool { return r.pausedAt(n.Labels[v1.NodePoolLabelKey], deadline) }) &&
		r.pausedAt(n.Labels[v1.NodePoolLabelKey], r.now):
		r.violate(DeadlineInPause, "%s was stopped on %s for a deadline that came after the pause had taken hold", job.Name, n.Name)
	case r.now.Before(told):
		r.violate(DeadlineBroken, "%s was stopped on %s %s before the deadline that it was told", job.Name, n.Name, told.Sub(r.now))
	case r.now.Add(writeLag).Before(fair):
		r.violate(DeadlineBroken, "%s was stopped on %s %s before max-completion-wait had passed", job.Name, n.Name, fair.Sub(r.now))
	default:
		r.note("%s stopped on %s after its deadline", job.Name, n.Name)
		r.report.Seen[DeadlineReached]++
	}
}

// earliestFairDeadline counts each wait from the closing, or from when it was set if that is later. Zero means never.
func (r *Replay) earliestFairDeadline(n *node) time.Time {
	p := r.pools[n.Labels[v1.NodePoolLabelKey]]
	if p == nil || !r.maybeWaiting(n) {
		return time.Time{}
	}
	return lo.Earliest(lo.FilterMap(p.waits, func(w wait, _ int) (time.Time, bool) {
		length, err := time.ParseDuration(w.value)
		applied := w.until.IsZero() || n.closedAt.Sub(w.until) <= noticeTime
		return lo.Latest(n.closedAt, w.from).Add(length), err == nil && applied
	})...)
}
