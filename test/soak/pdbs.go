package soak

import (
	"slices"

	"github.com/samber/lo"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

func (w *workload) guards(p *pod) bool {
	return w.pdb != nil && lo.Must(metav1.LabelSelectorAsSelector(w.pdb.Spec.Selector)).Matches(labels.Set(p.Labels))
}

// mustKeep goes by the spec, since the status follows it late.
func (w *workload) mustKeep() int {
	if w.pdb.Spec.MinAvailable != nil {
		return lo.Must(intstr.GetScaledValueFromIntOrPercent(w.pdb.Spec.MinAvailable, w.replicas(), true))
	}
	return w.replicas() - w.pdb.Spec.MaxUnavailable.IntValue()
}

func (r *Replay) applyPDB(pdb *policyv1.PodDisruptionBudget, gone bool) {
	r.workloadNamed(pdb.Name).pdb = lo.Ternary(gone, nil, pdb)
	// The eviction API lists a pod there when it allows its eviction, and only then deletes it.
	for name := range pdb.Status.DisruptedPods {
		if p := r.pods[name]; p != nil {
			p.evictable = true
		}
	}
}

func (r *Replay) healthy(p *pod) bool {
	return p.active() && p.ready() && !r.nodeNamed(p.Spec.NodeName).gone
}

func (r *Replay) checkPDBs(stopped *pod) {
	m := r.machineOn(stopped.Spec.NodeName)
	if m == nil || !m.leaving && !m.lost || m.Spec.TerminationGracePeriod != nil || stopped.evictable {
		return
	}
	for _, w := range where(r.workloads, func(w *workload) bool { return w.guards(stopped) }) {
		others := where(r.pods, func(p *pod) bool { return p != stopped && p.active() && w.guards(p) })
		ofDeployment := lo.CountBy(others, func(p *pod) bool { return p.owner().Kind == "ReplicaSet" })
		scaledDown := slices.ContainsFunc(w.sizes, func(s size) bool {
			// A released pod is not its ReplicaSet's to delete. It goes only with the whole Deployment.
			surplus := lo.Ternary(stopped.released(), s.replicas == 0, ofDeployment >= s.replicas)
			return surplus && (s.until.IsZero() || r.lately(s.until))
		})
		if healthy := lo.CountBy(others, r.healthy); healthy < w.mustKeep() && !scaledDown {
			r.violate(PDBBroken, "%s was stopped on %s without the leave of %s, which must keep %d pods and has %d", stopped.Name, m.Name, w.pdb.Name, w.mustKeep(), healthy)
		}
	}
}

// checkStoppedOn judges the pods whose Node has gone from under them.
func (r *Replay) checkStoppedOn(n *node) {
	m := r.machineOn(n.Name)
	// Core does not drain a NotReady node whose instance is gone.
	if m == nil || r.maybeDown(n) {
		return
	}
	for _, p := range r.podsOn(n.Name) {
		// A scheduler whose cache is behind can bind a pod after the drain.
		if p.active() && p.ready() && !p.boundAt.After(m.decidedAt) {
			r.checkStopped(p)
		}
	}
}

// countPassedPDBs is for a replacement that begins.
func (r *Replay) countPassedPDBs(begun *machine) {
	p, pods := r.poolOf(begun), lo.Filter(r.podsOn(begun.Status.NodeName), func(p *pod, _ int) bool { return r.healthy(p) })
	for _, w := range where(r.workloads, func(w *workload) bool { return slices.ContainsFunc(pods, w.guards) }) {
		switch {
		case w.pdb.Status.DisruptionsAllowed > 0:
		case slices.ContainsFunc(pods, func(guarded *pod) bool { return w.guards(guarded) && r.asksForSurge(guarded, r.now) }):
			r.countIn(p, PastSurgePDB)
		case w.pdb.Annotations[apis.OpensOnDrainAnnotationKey] == "true":
			r.countIn(p, PastOpensOnDrain)
		case p.Annotations[apis.DrainPastBusyPDBsAnnotationKey] != "":
			r.countIn(p, PastBusyPDB)
		}
	}
}
