package soak

import (
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// A workload is a Deployment and the PodDisruptionBudget of the same name. Either may be nil.
type workload struct {
	name string
	pdb  *policyv1.PodDisruptionBudget
	// sizes are the values that replicas has had, of which the last is the present one.
	sizes    []size
	template *corev1.PodTemplateSpec
	// rolling means that it has pods of an older template.
	rolling bool
	// upsetAt is when it was last rolling, scaled down or deleted. Each rightly ends a surge.
	upsetAt time.Time
	// struckAt is when a pod that had been Ready was last seen on a node that is lost or NotReady.
	struckAt time.Time
	// surged means that it has had a released pod.
	surged bool
}

type size struct {
	replicas int
	until    time.Time
}

func (r *Replay) workloadNamed(name string) *workload {
	if r.workloads[name] == nil {
		r.workloads[name] = &workload{name: name, sizes: []size{{}}}
	}
	return r.workloads[name]
}

func (w *workload) replicas() int { return w.sizes[len(w.sizes)-1].replicas }

func (r *Replay) applyDeployment(deployment *appsv1.Deployment, gone bool) {
	w, replicas := r.workloadNamed(deployment.Name), lo.Ternary(gone, 0, int(*deployment.Spec.Replicas))
	retemplated := w.template != nil && !equality.Semantic.DeepEqual(*w.template, deployment.Spec.Template)
	if w.rolling || retemplated || replicas < w.replicas() {
		w.upsetAt = r.now
	}
	w.template, w.rolling = &deployment.Spec.Template, deployment.Status.UpdatedReplicas < deployment.Status.Replicas
	if replicas != w.replicas() {
		w.sizes[len(w.sizes)-1].until = r.now
		w.sizes = append(w.sizes, size{replicas: replicas})
	}
}
