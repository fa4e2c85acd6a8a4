package soak

import (
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Limits are judged when a removal begins. At other times a count may pass one through no fault of Karpenter's, as
// when the last job ends on a deleted node.

// noticeTime is how long a controller may take to see that a node has stopped waiting.
const noticeTime = 30 * time.Second

func (r *replay) checkCap(begun *machine) {
	counted := r.machinesWhere(func(m *machine) bool {
		return m.leaving && len(r.jobsOn(m.Status.NodeName)) == 0 && r.now.Sub(m.waitedUntil) > noticeTime
	})
	switch {
	case r.parallelism == 0:
	case len(counted) > r.parallelism:
		r.violate(CapPassed, "with %s, %v are being removed under a cap of %d", begun.Name, names(counted), r.parallelism)
	case len(counted) == r.parallelism:
		r.report.Feats[CapReached]++
	}
}

func (r *replay) checkBudget(begun *machine) {
	budget := lo.Must(strconv.Atoi(r.pools[begun.pool()].Spec.Disruption.Budgets[0].Nodes))
	// As in core, a machine stops counting once its instance is terminating. A static scale-down is left out because it
	// can begin between a decision to disrupt and the write that shows it.
	counted := r.machinesWhere(func(m *machine) bool {
		return m.pool() == begun.pool() && m.leaving && (m.reason != "" || !r.static(m)) &&
			r.initialized(m) && !m.is(v1.ConditionTypeInstanceTerminating)
	})
	switch {
	case len(counted) > budget:
		r.violate(BudgetPassed, "with %s, %v are being disrupted under a budget of %d", begun.Name, names(counted), budget)
	case len(counted) == budget:
		r.report.Feats[BudgetReached]++
	}
}

func (r *replay) checkFloors(begun *machine) {
	if r.static(begun) || begun.reason == v1.DisruptionReasonDrifted {
		return
	}
	staying := r.machinesWhere(func(m *machine) bool { return m.pool() == begun.pool() && !m.leaving && r.initialized(m) })
	judge := func(floor string, comparison int) {
		switch {
		case comparison < 0:
			r.violate(FloorPassed, "without %s, only %v stay under a floor of %s", begun.Name, names(staying), floor)
		case comparison == 0:
			r.report.Feats[FloorReached]++
		}
	}
	keys := r.pools[begun.pool()].Annotations
	if floor, ok := keys[apis.MinNodesAnnotationKey]; ok {
		judge(floor+" nodes", len(staying)-lo.Must(strconv.Atoi(floor)))
	}
	for _, floor := range lo.Compact(strings.Split(keys[apis.MinResourcesAnnotationKey], ",")) {
		name, amount, _ := strings.Cut(floor, "=")
		var sum resource.Quantity
		for _, m := range staying {
			// The KWOK provider puts a NodeClaim's requests where the capacity belongs.
			sum.Add(r.nodes[m.Status.NodeName].Status.Allocatable[corev1.ResourceName(name)])
		}
		judge(floor, sum.Cmp(resource.MustParse(amount)))
	}
}
