package model

import (
	"encoding/json"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// This file follows internal/apply/surges, for pods without quotas, priorities or budgets.

func (c *controller) advanceSurges() {
	released := func(n *inventory.Node) bool { return len(n.ReleasedSurges()) > 0 }
	if recent := c.recentPlan(); !recent.Due.Has(removal.AdvanceSurges) && !slices.ContainsFunc(recent.Inventory.Nodes, released) {
		return
	}
	plan := c.plan()
	waiting := lo.Filter(plan.Removals, func(r removal.Removal, _ int) bool { return r.Surge != nil && r.Surge.Step == surge.Wait })
	if len(waiting) > 0 {
		c.bar(plan.Inventory)
	}
	for _, r := range lo.UniqBy(waiting, func(r removal.Removal) types.UID { return r.Surge.Claims[0] }) {
		c.advanceSurge(r, plan.Decisions)
	}
	for _, n := range plan.Inventory.Nodes {
		r, _ := plan.Of(n.Claim.UID)
		for _, s := range n.ReleasedSurges() {
			if p := c.podAsCached(s.Pod); p != nil && surge.HandsBack(s, r.Surge != nil, c.now) {
				c.editPod(p, func(object *corev1.Pod) { marks.RestorePod(object) })
				c.note("pod handed back", p.object.Name)
			}
		}
	}
}

// bar keeps new pods off the nodes that are past recall.
func (c *controller) bar(inv *inventory.Inventory) {
	for _, n := range inv.Nodes {
		if m := c.machine(n.Claim.UID); (n.Committed || n.Deleting) && !m.gone() {
			c.marked.Insert(m)
			c.setDisruptedTaint(m, true)
		}
	}
}

func (c *controller) advanceSurge(r removal.Removal, d *decide.Decisions) {
	attempt, nodes := r.Surge.Attempt, r.Surge.Nodes(d)
	switch action, _ := removal.Next(r, d); action {
	case removal.GiveUp:
	case removal.EndSurge:
		c.endSurge(attempt, nodes)
	default:
		for _, s := range surge.Next(attempt, nodes, c.now).Release {
			if p := c.podAsCached(s.Pod); p != nil {
				p.releasedAt = c.now
				c.editPod(p, func(object *corev1.Pod) {
					marks.ReleasePod(object, s.Deployment, d.Inventory.ReleaseRecord(s, attempt.Deadline(s.Node)))
				})
				c.note("pod released", p.object.Name)
				c.mayCrash()
			}
		}
		c.report(removal.Surged{Attempt: attempt, Step: surge.Wait})
	}
}

func (c *controller) endSurge(attempt surge.Attempt, nodes []*inventory.Node) {
	plan := surge.Next(attempt, nodes, c.now)
	for _, n := range nodes {
		if record, failed := surge.BackOff(n, plan.Failures, c.now); failed && plan.Step == surge.Undo {
			c.machine(n.Claim.UID).editClaim(func(claim *v1.NodeClaim) {
				claim.Annotations[marks.SurgeUndoneAnnotationKey] = string(lo.Must(json.Marshal(record)))
			})
			c.note(SurgeUndone, n.Claim.Name)
		}
		for _, s := range n.SurgesIn(inventory.SurgeServed) {
			if plan.Step == surge.Proceed && (c.podAsCached(s.Pod) == nil || s.Successor != nil && c.podAsCached(s.Successor) == nil) {
				return
			}
		}
	}
	c.note("surge ended", namesOf(c.machinesFor(attempt.Claims))...)
	c.report(removal.Surged{Attempt: attempt, Step: plan.Step})
}

// podAsCached returns the pod if the API server has it as the cache does, and otherwise nil.
func (w *world) podAsCached(cached *corev1.Pod) *pod {
	return lo.FindOrElse(w.byName[cached.Spec.NodeName].pods, nil, func(p *pod) bool { return p.object == cached })
}
