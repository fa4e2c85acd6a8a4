package model

import (
	"slices"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/removal"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	"github.com/karpenter-scaledown/scaledown/test/fixture"
)

// This file has what users do with the brakes, and the bad image that calls for them.

// brake is a DisruptionPause. It stands until a user deletes it at resumeAt, or until it runs out.
type brake struct {
	object           *v1alpha1.DisruptionPause
	resumeAt, endsAt time.Time
	// seenAt is when a controller's cache first had it, which is when the command would return.
	seenAt time.Time
}

func (w *world) pauseSome() {
	length := w.within(12).Sub(w.now)
	object := fixture.Pause(pick(w, []string{"", "static", "dynamic"}), length.String())
	object.Name, object.CreationTimestamp = "pause-"+w.next(), metav1.NewTime(w.now)
	w.brakes = append(w.brakes, &brake{object: object, resumeAt: w.within(12), endsAt: w.now.Add(length)})
	w.note("paused", object.Spec.NodePool)
}

// releaseBrakes resumes, and puts the old image back, when it is time.
func (w *world) releaseBrakes() {
	w.brakes = slices.DeleteFunc(w.brakes, func(b *brake) bool {
		if w.now.Before(b.resumeAt) {
			return false
		}
		w.note("resumed", b.object.Spec.NodePool)
		return true
	})
	for _, p := range w.pools {
		if p.badUntil.IsZero() || w.now.Before(p.badUntil) {
			continue
		}
		p.badUntil = time.Time{}
		w.note("old image put back", p.name())
		for _, m := range w.machinesOf(p, func(m *machine) bool { return m.bad }) {
			w.setCondition(m, v1.ConditionTypeDrifted, "NodePoolDrifted")
		}
	}
}

// spoilImage has the pool launch machines on which no pod becomes Ready.
func (w *world) spoilImage(p *pool) {
	p.badUntil = w.within(24)
	w.note("bad image", p.name())
	w.drift(w.machinesOf(p, (*machine).undeleted))
}

// pausedSince returns when the first of the pool's standing pauses was confirmed. It is zero without one.
func (w *world) pausedSince(p *pool) time.Time {
	return lo.Earliest(lo.FilterMap(w.brakes, func(b *brake, _ int) (time.Time, bool) {
		return b.seenAt, !b.seenAt.IsZero() && w.now.Before(b.endsAt) && slices.Contains([]string{"", p.name()}, b.object.Spec.NodePool)
	})...)
}

// readReplicas answers for the workloads that a turn misses pods of. Every service asks for one.
func (c *controller) readReplicas() {
	for _, w := range c.recentPlan().MaybeScaledDown() {
		c.report(removal.ReplicasRead{Replicas: map[types.UID]int{w.UID: 1}})
	}
}
