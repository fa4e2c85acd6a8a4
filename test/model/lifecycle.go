package model

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
	"github.com/karpenter-scaledown/scaledown/test/fixture"
)

// This file is core's part in a machine's life: its launch, its expiry, its drain and its end.

// registrationLimit is when core deletes a NodeClaim whose Node has not come.
const registrationLimit = 15 * time.Minute

// launch creates NodeClaims. In a racked pool they fill new racks.
func (w *world) launch(p *pool, count int, predecessors []*machine) []*machine {
	var launched []*machine
	for len(launched) < count {
		zone, rack := pick(w, []string{fixture.ZoneA, fixture.ZoneB}), w.next()
		group := lo.Times(min(p.unitSize(), count-len(launched)), func(int) *machine { return w.newMachine(p, zone, rack) })
		for _, m := range group {
			m.group, m.predecessors = group, predecessors
			if len(predecessors) > 0 {
				marks.SetUIDs(m.claim, marks.SuccessorOfAnnotationKey, sets.New(uidsOf(predecessors)...))
			}
		}
		w.note("launched", namesOf(group)...)
		launched = append(launched, group...)
	}
	return launched
}

func (w *world) newMachine(p *pool, zone, rack string) *machine {
	name := p.name() + "-" + w.next()
	objects := fixture.NewMachine(p.name(), name, fixture.Zone(zone), fixture.Rack(rack))
	m := &machine{name: name, zone: zone, pool: p, claim: objects.Claim, unbooted: objects.Node, bad: !p.badUntil.IsZero()}
	m.claim.CreationTimestamp, m.claim.Status.NodeName, m.claim.Status.Conditions = metav1.NewTime(w.now), "", nil
	switch {
	case w.mishap(30):
		m.failAt = w.within(2).Add(-tick)
	// Earlier in the storm, something else would nearly always end the wait for such a machine before core's timeout.
	case w.now.Sub(fixture.Now) > stormLength-time.Minute && w.mishap(2):
		m.failAt = w.now.Add(registrationLimit)
	default:
		m.bootAt = w.within(2)
	}
	if w.mishap(20) {
		m.claim.Spec.ExpireAfter.Duration = new(w.within(16).Sub(w.now))
	}
	w.machines, w.byName[name] = append(w.machines, m), m
	return m
}

// boot brings the Nodes whose time has come.
func (w *world) boot() {
	for _, m := range w.machines {
		if m.node != nil || m.deleted() || !inventory.Passed(m.bootAt, w.now) {
			continue
		}
		m.node, m.bootAt = m.unbooted, w.now
		m.node.ResourceVersion = w.next()
		w.setCondition(m, v1.ConditionTypeInitialized, "Booted")
		w.setCondition(m, v1.ConditionTypeConsolidatable, "Booted")
		m.claim.Status.NodeName = m.name
		w.note("booted", m.name)
		if !w.calm {
			w.addPod(m)
		}
	}
}

// provision brings each static pool up to its replicas.
func (c *controller) provision() {
	for _, p := range c.pools {
		if !p.static() {
			continue
		}
		counted := c.machinesOf(p, func(m *machine) bool { return m.undeleted() && !c.marked.Has(m) })
		if missing := p.replicas() - len(counted); missing > 0 {
			c.launch(p, missing, c.predecessorsOfLost(p))
		}
	}
}

// predecessorsOfLost is the mark that the gate passes on from a lost replacement.
func (c *controller) predecessorsOfLost(p *pool) []*machine {
	var lost []*machine
	for _, cmd := range c.commands {
		for _, m := range cmd.replacements {
			if m.pool == p && m.deleted() {
				lost = lo.Union(lost, m.predecessors)
			}
		}
	}
	return lost
}

// terminate deletes the machines that have failed or expired, and takes each deleted one a step towards its end.
func (c *controller) terminate() {
	for _, m := range slices.Clone(c.machines) {
		after := m.claim.Spec.ExpireAfter.Duration
		switch {
		case m.deleted():
			c.drain(m)
		case after != nil && inventory.Passed(m.claim.CreationTimestamp.Add(*after), c.now):
			c.expire(m)
		case inventory.Passed(m.failAt, c.now):
			c.note(LaunchFailed, m.name)
			c.report(removal.LaunchFailed{Claim: m.name, Error: "no capacity"})
			c.delete(m, decide.CauseDeleted)
			c.remove(m)
		}
	}
}

// expire asks what the gate does.
func (c *controller) expire(m *machine) {
	if c.cache.Pauses.On(m.pool.name(), c.now) != nil {
		c.note(ExpiryPaused, m.name)
		return
	}
	if !c.pausedSince(m.pool).IsZero() {
		c.fail(PauseHolds, m.name, "expires while its pool is paused")
	}
	c.delete(m, decide.CauseExpired)
}

// drain evicts the pods that the inventory does not protect, which is how core sees them through our client.
func (c *controller) drain(m *machine) {
	n := c.recentPlan().Node(m.uid())
	if n == nil || n.Claim.DeletionTimestamp == nil {
		return
	}
	c.setDisruptedTaint(m, true)
	for _, p := range slices.Clone(m.pods) {
		same := func(cached *corev1.Pod) bool { return cached.UID == p.object.UID }
		protected := slices.ContainsFunc(n.Protections, func(protection inventory.Protection) bool { return same(protection.Pod) })
		if slices.ContainsFunc(n.Pods, same) && !slices.ContainsFunc(n.Awaited, same) && !protected {
			c.checkEviction(m, p)
			c.endPod(p)
			c.report(removal.PodEnded{Pod: p.object})
		}
	}
	if len(m.pods) == 0 && m.drainedAt.IsZero() {
		m.drainedAt = c.now
		c.setCondition(m, v1.ConditionTypeInstanceTerminating, "Drained")
	}
	if len(m.pods) == 0 && !c.chance(3) {
		c.remove(m)
	}
}

// delete gives a NodeClaim its deletion timestamp, unless it has one.
func (w *world) delete(m *machine, cause decide.Cause) {
	if m.deleted() {
		return
	}
	m.deletedAt, m.takenBy = w.now, cause
	m.editClaim(func(claim *v1.NodeClaim) { claim.DeletionTimestamp = new(metav1.NewTime(w.now)) })
	w.note(TakenAs(cause), m.name)
}

// remove takes the finalizer off.
func (c *controller) remove(m *machine) {
	m.goneAt, c.machines = c.now, lo.Without(c.machines, m)
	c.cache.vanished = append(c.cache.vanished, m.claim)
	c.marked.Delete(m)
	if byDrift(m.takenBy) && !m.choice.outOfTurn {
		m.pool.lastReplaced = m
	}
	if !slices.ContainsFunc(c.machines, func(other *machine) bool { return other.pool == m.pool }) {
		c.forgetLosses(m.pool)
	}
	c.note("gone", m.name)
}
