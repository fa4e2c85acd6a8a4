package soak

import (
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	clocktesting "k8s.io/utils/clock/testing"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Limits are judged when Karpenter begins a removal. At other times a count may pass one through no fault of its own,
// as when a user deletes a node, or the last job ends on a deleted one.

func (r *Replay) checkCap(begun *machine) {
	counted := where(r.machines, func(m *machine) bool {
		waits := len(r.jobsOn(m.Status.NodeName)) > 0 || r.lately(m.waitedUntil)
		drained := m.is(v1.ConditionTypeDrained) && m.is(v1.ConditionTypeVolumesDetached)
		return r.surelyLeaving(m) && r.inService(m) && !waits && !drained
	})
	switch {
	case r.parallelism == 0:
	case len(counted) > r.parallelism && lo.Contains(counted, begun):
		r.violate(CapPassed, "with %s, %v are being removed under a cap of %d", begun.Name, names(counted), r.parallelism)
	case len(counted) == r.parallelism:
		r.report.Seen[CapReached]++
	}
}

// surelyLeaving leaves out a removal by others that Karpenter may not have seen yet.
func (r *Replay) surelyLeaving(m *machine) bool {
	return m.leaving && (!m.lost || !r.lately(m.decidedAt))
}

// inService is true from the initialization of a machine until its instance is terminating.
func (r *Replay) inService(m *machine) bool {
	return r.nodeOf(m).initialized() && !r.nodeOf(m).gone && !m.is(v1.ConditionTypeInstanceTerminating)
}

func (r *Replay) checkBudget(begun *machine) {
	p := r.poolOf(begun)
	budget := r.largestBudget(p)
	counted := lo.Filter(r.members(p), func(m *machine, _ int) bool {
		// A static scale-down is left out because it can begin between a decision to disrupt and the write that shows it.
		scaledDown := p.static() && m.reason == "" && !m.lost
		return r.inService(m) && (r.surelyLeaving(m) && !scaledDown || r.surelyDown(r.nodeOf(m)))
	})
	switch {
	case budget > 0 && r.maybeDown(r.nodeOf(begun)):
		// It was charged when it went NotReady.
	case begun.outOfTurn:
		// It has a limit of its own.
	case len(counted) > budget:
		r.violate(BudgetPassed, "with %s, %v are disrupted or NotReady under a budget of %d", begun.Name, names(counted), budget)
	case len(counted) == budget:
		r.report.Seen[BudgetReached]++
	}
}

// largestBudget is the most that a controller may take the pool's budget for.
func (r *Replay) largestBudget(p *pool) int {
	return lo.Max(lo.FlatMap(r.recentVersions(p), func(version *v1.NodePool, _ int) []int {
		// No schedule has a window shorter than noticeTime.
		return []int{budgetAt(version, r.now), budgetAt(version, r.now.Add(-noticeTime))}
	}))
}

func budgetAt(nodePool *v1.NodePool, at time.Time) int {
	return lo.Min(lo.FilterMap(nodePool.Spec.Disruption.Budgets, func(budget v1.Budget, _ int) (int, bool) {
		return lo.Must(strconv.Atoi(budget.Nodes)), lo.Must(budget.IsActive(clocktesting.NewFakeClock(at)))
	}))
}

func (r *Replay) checkFloors(begun *machine) {
	p := r.poolOf(begun)
	if p.static() || begun.reason == v1.DisruptionReasonDrifted || r.maybeDown(r.nodeOf(begun)) {
		return
	}
	notLeaving := lo.Reject(r.members(p), func(m *machine, _ int) bool { return m.leaving })
	staying := lo.Filter(append(notLeaving, r.justLost(p)...), func(m *machine, _ int) bool {
		return r.nodeOf(m).initialized() && !r.surelyDown(r.nodeOf(m))
	})
	judge := func(floor string, comparison int) {
		switch {
		case comparison < 0:
			r.violate(FloorPassed, "without %s, only %v stay under a floor of %s", begun.Name, names(staying), floor)
		case comparison == 0:
			r.report.Seen[FloorReached]++
		}
	}
	if floor, ok := p.Annotations[apis.MinNodesAnnotationKey]; ok {
		judge(floor+" nodes", len(staying)-lo.Must(strconv.Atoi(floor)))
	}
	for _, floor := range lo.Compact(strings.Split(p.Annotations[apis.MinResourcesAnnotationKey], ",")) {
		name, amount, _ := strings.Cut(floor, "=")
		var sum resource.Quantity
		for _, m := range staying {
			// The KWOK provider puts a NodeClaim's requests where the capacity belongs.
			sum.Add(r.nodeOf(m).Status.Allocatable[corev1.ResourceName(name)])
		}
		judge(floor, sum.Cmp(resource.MustParse(amount)))
	}
}
