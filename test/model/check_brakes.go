package model

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	"github.com/karpenter-scaledown/scaledown/test/fixture"
)

// This file checks pauses, windows, the rate and the wait for recovery.

// checkBrakes is for the write that makes a removal final.
func (c *controller) checkBrakes(m *machine) {
	if !c.pausedSince(m.pool).IsZero() {
		c.fail(PauseHolds, m.name, "is past recall while its pool is paused")
	}
	if !m.choice.rated {
		return
	}
	p := m.pool
	m.ratedAt, p.counted = c.now, lo.Union(p.counted, []*machine{m})
	p.counted = slices.DeleteFunc(p.counted, func(other *machine) bool {
		takenBack := other != m && other.undeleted() && other.choice.committedIn == ""
		return takenBack || c.now.Sub(other.ratedAt) >= rateSpan
	})
	if len(p.counted) > rateNodes {
		c.fail(RateHolds, m.name, "is past recall, so that %v have been within %s", namesOf(p.counted), rateSpan)
	} else if len(p.counted) == rateNodes {
		c.note(RateReached, m.name)
	}
}

// forgetRates is for a restart. What has gone counts only by its record.
func (w *world) forgetRates() {
	recorded := lo.FlatMap(w.records.list(), func(r *v1alpha1.NodeRemoval, _ int) []*machine {
		return lo.Ternary(r.Status.RatedNodes > 0, w.machinesOn(r), nil)
	})
	for _, p := range w.pools {
		p.counted = slices.DeleteFunc(p.counted, func(m *machine) bool { return m.gone() && !slices.Contains(recorded, m) })
	}
}

// noteBrakes is for the machines of a unit that has just been chosen. It goes by the objects in the cache.
func (c *controller) noteBrakes(unit []*machine, nodes []*inventory.Node) {
	p, cause := unit[0].pool, unit[0].choice.cause
	hurried := byDrift(cause) && slices.ContainsFunc(nodes, func(n *inventory.Node) bool {
		return n.Claim.Annotations[apis.ReplaceAnnotationKey] == apis.ReplaceNow
	})
	returning := byDrift(cause) && c.mayGoBack(unit, nodes)
	braked := !hurried && (byDrift(cause) || cause == decide.CauseUnderutilized)
	for _, m := range unit {
		m.choice.outOfTurn = hurried || returning
		m.choice.rated = braked && p.rated && slices.ContainsFunc(m.pods, func(pod *pod) bool { return !pod.job && c.cache.pods.shows(pod.startedAt) })
	}
	shut := p.windowed && c.now.Sub(fixture.Now)%windowPeriod >= windowLength
	switch first := unit[0]; {
	case shut && braked:
		c.fail(WindowsHold, first.name, "begins outside its window")
	case shut && hurried:
		c.note(HurriedPastWindow, first.name)
	case returning && first.bad:
		c.note(WentBack, first.name)
	}
}

// mayGoBack is true of new nodes while a pod is not Ready. Any other node that the way back takes has no Ready pod to lose.
func (c *controller) mayGoBack(unit []*machine, nodes []*inventory.Node) bool {
	p := unit[0].pool
	isNew := slices.ContainsFunc(unit, func(m *machine) bool { return !m.claim.CreationTimestamp.Time.Before(p.turnSince) })
	idle := lo.NoneBy(nodes, func(n *inventory.Node) bool { return slices.ContainsFunc(n.Pods, inventory.IsReady) })
	return p.paced && !p.turnSince.IsZero() && (isNew && idle || (isNew || unit[0].bad) && c.ailing(p))
}

// ailing reports whether the cache has a Deployment of the pool with a pod that is not Ready, or with none.
func (c *controller) ailing(p *pool) bool {
	cached := lo.Flatten(lo.Values(c.cache.Pods))
	return slices.ContainsFunc(c.services, func(s *service) bool {
		own := lo.Filter(cached, func(pod *corev1.Pod, _ int) bool { return metav1.IsControlledBy(pod, s.ReplicaSet) })
		return s.pool == p && (len(own) == 0 || !lo.EveryBy(own, inventory.IsReady))
	})
}

// checkRecovered is for a machine that begins a turn.
func (c *controller) checkRecovered(first *machine) {
	for _, s := range c.services {
		if lost := s.lostWith; lost != nil && s.pool == first.pool && lost.zone != first.zone && c.cache.pods.shows(s.lostAt) {
			c.fail(RecoveryAwaited, first.name, "begins in %s, although %s has had no Ready pod since it lost %s", first.zone, s.Deployment.Name, lost.name)
		}
	}
}

// forgetLosses is for a pool whose rollout has nothing to go by any more.
func (w *world) forgetLosses(p *pool) {
	for _, s := range w.services {
		if s.pool == p {
			s.lostWith, s.lostAt = nil, time.Time{}
		}
	}
}
