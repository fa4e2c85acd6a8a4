package soak

import (
	"fmt"
	"slices"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// leftovers lists what keeps the cluster from being at rest.
func (r *Replay) leftovers() []Finding {
	findings := slices.Concat(r.pendingPods(), r.unrecorded(isRemoved), r.unfinishedRecords())
	add := func(fault Fault, format string, args ...any) {
		findings = append(findings, Finding{fault, fmt.Sprintf(format, args...)})
	}
	for _, gap := range r.gaps() {
		findings = append(findings, gap.finding())
	}
	for _, o := range r.orphans() {
		findings = append(findings, o.finding)
	}
	for _, p := range where(r.pools, func(p *pool) bool { return !p.gone }) {
		if members := r.members(p); p.static() && int64(len(members)) != *p.Spec.Replicas {
			add(WrongSize, "%s has %v for %d replicas", p.Name, names(members), *p.Spec.Replicas)
		}
	}
	for _, m := range where(r.machines, func(*machine) bool { return true }) {
		if fault, state := r.unrest(m); fault != "" {
			add(fault, "%s %s", m.Name, state)
		}
	}
	for _, n := range where(r.nodes, func(n *node) bool { return !n.gone }) {
		for _, key := range []string{apis.AwaitingCompletionTaintKey, v1.DisruptedTaintKey} {
			if n.tainted(key) {
				add(TaintLeft, "%s has %s", n.Name, key)
			}
		}
		if n.Spec.Unschedulable {
			add(TaintLeft, "%s is cordoned", n.Name)
		}
	}
	for _, job := range where(r.pods, func(p *pod) bool { return p.job }) {
		add(Unfinished, "%s has not ended", job.Name)
	}
	return findings
}

// unrest has no fault for a machine that is at rest.
func (r *Replay) unrest(m *machine) (fault Fault, state string) {
	switch {
	case m.owedTo != "" && !m.deleted():
		return GroupSplit, "has outlived the removal of " + m.owedTo
	case m.leaving || m.lost:
		return Unfinished, "is still leaving"
	case m.named:
		return NamedNodeStays, "is still there"
	case !r.inService(m):
		return Unfinished, "is still starting"
	default:
		return "", ""
	}
}
