package keys

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Pod is what a pod's annotations and owners ask for.
type Pod struct {
	// OnCompletionKey is the annotation that makes the pod on-completion, if any does.
	OnCompletionKey string
	// DoNotDisruptKey is the annotation other than core's that acts as do-not-disrupt, if any does.
	DoNotDisruptKey string
	// Job means that a Job owns the pod.
	Job bool
	// OfReplicaSet means that a ReplicaSet does.
	OfReplicaSet bool
	// Finite means that the pod's restartPolicy lets it end.
	Finite bool
	// SkipReschedule holds only while the pod is not on-completion.
	SkipReschedule bool
	// SkipIgnored means that the pod asks for skip-reschedule, but that its successor could preempt another pod.
	SkipIgnored bool
	Surge       SurgeChoice
	Problems    []Problem
}

// Pod reads a pod.
func (r Reader) Pod(pod *corev1.Pod) Pod {
	var p Pod
	for _, owner := range pod.OwnerReferences {
		p.Job = p.Job || owner.Kind == "Job" && owner.APIVersion == "batch/v1"
		p.OfReplicaSet = p.OfReplicaSet || IsReplicaSet(owner)
	}
	p.Finite = pod.Spec.RestartPolicy == corev1.RestartPolicyNever || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
	if len(pod.Annotations) > 0 && r.Reads(apis.SafeToEvictAnnotationKey) {
		p.readSafeToEvict(pod.Annotations, apis.AutoscalerSafeToEvictAnnotationKey, r.HonorAutoscaler)
		p.readSafeToEvict(pod.Annotations, apis.SafeToEvictAnnotationKey, true)
	}
	if r.Stock && r.HonorAutoscaler {
		p.honorBesideStock(pod.Annotations)
	}
	if len(pod.Annotations) > 0 && r.Reads(apis.SkipRescheduleAnnotationKey) {
		r.readSkipReschedule(pod, &p)
	}
	if len(pod.Annotations) > 0 && !r.Stock {
		p.readSurge(pod.Annotations)
	}
	switch {
	case podutils.IsOwnedByDaemonSet(pod) || podutils.IsOwnedByNode(pod):
		// These never end, are on every node, and need no new home anyway.
		return Pod{Surge: p.Surge, Problems: p.Problems}
	case OfDaemonSet(pod):
		// Core takes this one for an ordinary pod, so it still has a use for skip-reschedule.
		return Pod{SkipReschedule: p.SkipReschedule, Surge: p.Surge, Problems: p.Problems}
	default:
		return p
	}
}

// IsReplicaSet reports whether the owner is one of Kubernetes' own ReplicaSets.
func IsReplicaSet(owner metav1.OwnerReference) bool {
	return owner.Kind == "ReplicaSet" && owner.APIVersion == "apps/v1"
}

// IsDeployment reports whether the owner is one of Kubernetes' own Deployments.
func IsDeployment(owner metav1.OwnerReference) bool {
	return owner.Kind == "Deployment" && owner.APIVersion == "apps/v1"
}

// OfDaemonSet reports whether a DaemonSet of any API group owns the pod. Core knows only those of apps/v1.
func OfDaemonSet(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "DaemonSet" })
}

func (r Reader) readSkipReschedule(pod *corev1.Pod, p *Pod) {
	for _, key := range []string{apis.SkipRescheduleAnnotationKey, apis.AutoscalerSkipRescheduleAnnotationKey} {
		p.SkipReschedule = switchedOn(pod.Annotations, key, &p.Problems) || p.SkipReschedule
	}
	if r.HonorAutoscaler && switchedOn(pod.Annotations, apis.AutoscalerDaemonSetPodAnnotationKey, &p.Problems) {
		// As in cluster-autoscaler, an agent's safe-to-evict: "false" does not count. It would keep every node.
		p.SkipReschedule, p.DoNotDisruptKey = true, ""
	} else if p.SkipReschedule && p.OnCompletionKey == "" && r.successorCouldPreempt(pod) {
		p.SkipReschedule, p.SkipIgnored = false, true
	}
}

func (p *Pod) readSafeToEvict(annotations map[string]string, key string, honorFalse bool) {
	value, present := annotations[key]
	if !present {
		return
	}
	switch normalize(value) {
	case "true":
	case "false":
		if honorFalse {
			p.DoNotDisruptKey = key
		}
	case apis.OnCompletion:
		p.OnCompletionKey = key
	default:
		problem := Problem{Key: key, Value: value, Want: `"on-completion", "true" or "false"`, Effect: ignored}
		if key == apis.SafeToEvictAnnotationKey {
			// A typo must kill no job.
			p.OnCompletionKey, problem.Effect = key, `it counts as "on-completion"`
		}
		p.Problems = append(p.Problems, problem)
	}
}

// OnCompletion reports whether the pod runs to completion on a node of the pool.
func (p Pod) OnCompletion(pool Pool) bool {
	return p.OnCompletionKey != "" || p.Job && pool.JobsRunToCompletion || p.Finite && pool.AnyOwner
}

// DependsOnPool reports whether some pool's jobs-run-to-completion could make the pod on-completion.
func (p Pod) DependsOnPool() bool { return p.Job || p.Finite }

// SpareRoomOnly reports whether no node may be launched for the pod. Its owner would recreate it after each eviction,
// and the node would be bought and removed for ever.
func (r Reader) SpareRoomOnly(pod *corev1.Pod) bool {
	p := r.Pod(pod)
	return p.SkipReschedule && p.OnCompletionKey == "" && !p.Job && len(pod.OwnerReferences) > 0
}
