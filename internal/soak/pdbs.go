package soak

import (
	"slices"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// A workload is a Deployment and the PodDisruptionBudget of the same name. Either may be nil.
type workload struct {
	pdb *policyv1.PodDisruptionBudget
	// sizes are the values that replicas has had, of which the last is the present one.
	sizes []size
}

type size struct {
	replicas int
	until    time.Time
}

func (r *Replay) workloadNamed(name string) *workload {
	if r.workloads[name] == nil {
		r.workloads[name] = &workload{sizes: []size{{}}}
	}
	return r.workloads[name]
}

func (w *workload) replicas() int { return w.sizes[len(w.sizes)-1].replicas }

func (w *workload) guards(p *pod) bool {
	return w.pdb != nil && lo.Must(metav1.LabelSelectorAsSelector(w.pdb.Spec.Selector)).Matches(labels.Set(p.Labels))
}

// mustKeep goes by the spec, since the status follows it late.
func (w *workload) mustKeep() int {
	if w.pdb.Spec.MinAvailable != nil {
		return w.pdb.Spec.MinAvailable.IntValue()
	}
	return w.replicas() - w.pdb.Spec.MaxUnavailable.IntValue()
}

func (r *Replay) applyDeployment(deployment *appsv1.Deployment) {
	if w, replicas := r.workloadNamed(deployment.Name), int(*deployment.Spec.Replicas); replicas != w.replicas() {
		w.sizes[len(w.sizes)-1].until = r.now
		w.sizes = append(w.sizes, size{replicas: replicas})
	}
}

func (r *Replay) applyPDB(pdb *policyv1.PodDisruptionBudget, gone bool) {
	r.workloadNamed(pdb.Name).pdb = lo.Ternary(gone, nil, pdb)
	// The eviction API lists a pod there when it allows its eviction, and only then deletes it.
	for name := range pdb.Status.DisruptedPods {
		if p := r.pods[name]; p != nil {
			p.released = true
		}
	}
}

func (r *Replay) healthy(p *pod) bool {
	return p.active() && p.condition(corev1.PodReady).Status == corev1.ConditionTrue && !r.nodeNamed(p.Spec.NodeName).gone
}

// checkPDBs judges a healthy pod that has been deleted, or has lost its Node.
func (r *Replay) checkPDBs(stopped *pod) {
	m := r.machineOn(stopped.Spec.NodeName)
	if m == nil || !m.leaving && !m.lost || m.Spec.TerminationGracePeriod != nil || stopped.released {
		return
	}
	for _, w := range where(r.workloads, func(w *workload) bool { return w.guards(stopped) }) {
		others := where(r.pods, func(p *pod) bool { return p != stopped && p.active() && w.guards(p) })
		ofDeployment := lo.CountBy(others, func(p *pod) bool { return p.owner().Kind == "ReplicaSet" })
		scaledDown := slices.ContainsFunc(w.sizes, func(s size) bool { return (s.until.IsZero() || r.lately(s.until)) && ofDeployment >= s.replicas })
		if healthy := lo.CountBy(others, r.healthy); healthy < w.mustKeep() && !scaledDown {
			r.violate(PDBBroken, "%s was stopped on %s without the leave of %s, which must keep %d pods and has %d", stopped.Name, m.Name, w.pdb.Name, w.mustKeep(), healthy)
		}
	}
}

// checkPDBsOn judges the pods whose Node has gone from under them.
func (r *Replay) checkPDBsOn(n *node) {
	m := r.machineOn(n.Name)
	// Core does not drain a NotReady node whose instance is gone.
	if m == nil || r.maybeDown(n) {
		return
	}
	for _, p := range r.podsOn(n.Name) {
		// A scheduler whose cache is behind can bind a pod after the drain.
		if p.active() && p.condition(corev1.PodReady).Status == corev1.ConditionTrue && !p.boundAt.After(m.decidedAt) {
			r.checkPDBs(p)
		}
	}
}

// countPassedPDBs is for a replacement that begins.
func (r *Replay) countPassedPDBs(begun *machine) {
	p, pods := r.poolOf(begun), lo.Filter(r.podsOn(begun.Status.NodeName), func(p *pod, _ int) bool { return r.healthy(p) })
	for _, w := range where(r.workloads, func(w *workload) bool { return slices.ContainsFunc(pods, w.guards) }) {
		switch {
		case w.pdb.Status.DisruptionsAllowed > 0:
		case w.pdb.Annotations[apis.OpensOnDrainAnnotationKey] == "true":
			r.countIn(p, PastOpensOnDrain)
		case p.Annotations[apis.DrainPastBusyPDBsAnnotationKey] != "":
			r.countIn(p, PastBusyPDB)
		}
	}
}
