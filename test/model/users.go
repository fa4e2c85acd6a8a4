package model

import (
	"strconv"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/test/fixture"
)

// addWork keeps the pools busy: it scales the static one, grows the dynamic one, and drifts both.
func (w *world) addWork() {
	for _, p := range w.pools {
		staying := w.machinesOf(p, (*machine).undeleted)
		switch {
		case p.static() && w.chance(3):
			p.edit(fixture.Replicas(p.unitSize() * w.random.IntN(poolSize/p.unitSize()+1)))
			w.note("scaled", p.name(), strconv.Itoa(p.replicas()))
		case !p.static() && len(staying) < poolSize-1:
			w.launch(p, rackSize, nil)
		}
		if w.chance(12) {
			w.drift(staying)
		}
		if p.paced && w.chance(25) {
			w.spoilImage(p)
		}
	}
	if w.chance(50) {
		w.pauseSome()
	}
	if m := pick(w, w.machines); m != nil && w.chance(2) {
		w.addPod(m)
	}
}

func (w *world) drift(machines []*machine) {
	for _, m := range machines {
		if !inventory.IsTrue(m.claim, v1.ConditionTypeDrifted) && !w.chance(4) {
			w.setCondition(m, v1.ConditionTypeDrifted, "NodePoolDrifted")
			w.note("drifted", m.name)
		}
	}
}

// meddle does at most one thing that gets in the way of a removal.
func (w *world) meddle() {
	m := pick(w, w.machines)
	if m == nil || m.deleted() {
		return
	}
	switch move := w.random.IntN(24); {
	case move < 2:
		w.note(DeletedByUser, m.name)
		w.delete(m, decide.CauseDeleted)
	case move < 4:
		w.toggleRequest(m)
	case move < 5:
		m.pool.edit(fixture.Budget("0"))
		m.pool.thawAt = w.within(4)
		w.note("frozen", m.pool.name())
	case move < 7 && m.node != nil:
		w.protect(m)
	case move < 10:
		waiting := w.machinesOf(m.pool, func(m *machine) bool { return m.running() && !m.takesPods() })
		if len(waiting) > 0 {
			m = pick(w, waiting)
			w.note(ProtectedInWait, m.name)
			w.protect(m)
		}
	case move < 12 && m.pool.static():
		m.editClaim(func(claim *v1.NodeClaim) { claim.Annotations[apis.RemoveAnnotationKey] = "true" })
		w.note(MarkedForRemoval, m.name)
	}
}

// thaw ends the budgets of 0.
func (w *world) thaw() {
	for _, p := range w.pools {
		if inventory.Passed(p.thawAt, w.now) {
			p.thawAt = time.Time{}
			p.edit(fixture.Budget(p.budget))
		}
	}
}

// unmarkUnfitting takes the remove keys off where no rack fits a pool's surplus. The pool takes no node in the place of
// a marked rack and replaces none meanwhile, so it tells its users to act.
func (w *world) unmarkUnfitting() {
	for _, p := range w.pools {
		machines := w.machinesOf(p, (*machine).undeleted)
		if !p.static() || len(machines) <= p.replicas() || len(machines) >= p.replicas()+p.unitSize() {
			continue
		}
		for _, m := range w.machinesOf(p, (*machine).hasRemoveKey) {
			m.editClaim(func(claim *v1.NodeClaim) { delete(claim.Annotations, apis.RemoveAnnotationKey) })
			w.note("unmarked", m.name)
		}
	}
}

func (w *world) toggleRequest(m *machine) {
	requested := w.machinesOf(m.pool, func(m *machine) bool {
		return m.undeleted() && lo.HasKey(m.claim.Annotations, apis.ReplaceAnnotationKey)
	})
	if len(requested) > 0 {
		requested[0].editClaim(func(claim *v1.NodeClaim) { delete(claim.Annotations, apis.ReplaceAnnotationKey) })
		w.note(RequestTakenBack, requested[0].name)
		return
	}
	value := pick(w, []string{"true", apis.ReplaceNow})
	m.editClaim(func(claim *v1.NodeClaim) { claim.Annotations[apis.ReplaceAnnotationKey] = value })
	w.note("requested", m.name, value)
}

// protect puts do-not-disrupt on one of the machine's pods until that ends, or on its Node for a while.
func (w *world) protect(m *machine) {
	if p := pick(w, m.pods); p != nil && p.service == nil && p.protectedAt.IsZero() {
		p.protectedAt = w.now
		w.editPod(p, fixture.Protected)
		w.note("protected", p.object.Name)
	} else if m.protectedAt.IsZero() {
		m.protectedAt, m.unprotectAt = w.now, w.within(8)
		w.editNode(m, func(node *corev1.Node) { node.Annotations[v1.DoNotDisruptAnnotationKey] = "true" })
		w.note("protected", m.name)
	}
}
