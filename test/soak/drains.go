package soak

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// terminationStages are the conditions that core sets, one after another, on a deleted NodeClaim.
var terminationStages = []string{v1.ConditionTypeDrained, v1.ConditionTypeVolumesDetached, v1.ConditionTypeInstanceTerminating}

// namespacedName leaves out the full stop of a sentence that ends in a name.
var namespacedName = regexp.MustCompile(`[a-z0-9-]+/[a-z0-9.-]*[a-z0-9]`)

// A drain is the removal of a machine, from the deletion of its NodeClaim until that is gone.
type drain struct {
	machine *machine
	// awaited are the pods that core still waits for.
	awaited []*pod
	// passed are the stages that it has behind it.
	passed []string
}

func (r *Replay) drains() []drain {
	return lo.Map(where(r.machines, (*machine).deleted), func(m *machine, _ int) drain {
		d := drain{machine: m, passed: lo.Filter(terminationStages, func(stage string, _ int) bool { return m.is(stage) })}
		switch {
		case r.nodeOf(m).gone:
			d.passed = append(d.passed, "no Node")
		case !m.is(v1.ConditionTypeDrained):
			d.awaited = r.podsOn(m.Status.NodeName)
		}
		return d
	})
}

// position stays the same for as long as the drain stands still.
func (d drain) position() string {
	pods := lo.Map(d.awaited, func(p *pod, _ int) string { return p.Name + lo.Ternary(p.active(), "", " (Terminating)") })
	return fmt.Sprintf("%s has got as far as %v, and waits for the pods %v", d.machine.Name, d.passed, pods)
}

// explained does not take any True condition for an answer: one that was written before the delete may be about
// something else, such as the pool's replicas.
func (d drain) explained() bool {
	answer := d.machine.answer()
	if !answer.IsTrue() {
		return false
	}
	if len(d.awaited) == 0 {
		return answer.Reason == string(apis.ReasonDrainStuck) && answer.Message != ""
	}
	named := namespacedName.FindAllString(answer.Message, -1)
	return slices.ContainsFunc(d.awaited, func(p *pod) bool { return slices.Contains(named, p.Namespace+"/"+p.Name) })
}

// countStalled is for a drain that has stood still for long enough to be judged.
func (r *Replay) countStalled(d drain) {
	m := d.machine
	if !m.stalled && d.explained() && m.answer().Reason == string(apis.ReasonDrainStuck) {
		m.stalled = true
		r.note("%s stands still: %s", m.Name, m.answer().Message)
		r.report.Seen[DrainStalled]++
	}
}
