package inventory

import (
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
)

// revisionKey is how Kubernetes numbers a Deployment's templates, on the Deployment and on each ReplicaSet.
const revisionKey = "deployment.kubernetes.io/revision"

// Workloads are the objects that tell whether pods can surge. One that is missing counts as deleted.
type Workloads struct {
	ReplicaSets  map[types.NamespacedName]*appsv1.ReplicaSet
	Deployments  map[types.NamespacedName]*appsv1.Deployment
	VolumeClaims map[types.NamespacedName]*corev1.PersistentVolumeClaim
	// Unreadable is set where a right to read them is missing. It is then the obstacle of every surge.
	Unreadable Obstacle
}

// Workload is a pod's owners. Either is nil where the pod has none, or it is being deleted.
type Workload struct {
	ReplicaSet *appsv1.ReplicaSet
	Deployment *appsv1.Deployment
}

// ReplicaSetOf names the ReplicaSet among a pod's owners. The name is empty if there is none.
func ReplicaSetOf(pod *corev1.Pod) (types.NamespacedName, types.UID) {
	owner, _ := lo.Find(pod.OwnerReferences, keys.IsReplicaSet)
	return types.NamespacedName{Namespace: pod.Namespace, Name: owner.Name}, owner.UID
}

// DeploymentOf does the same for a ReplicaSet's Deployment.
func DeploymentOf(replicaSet *appsv1.ReplicaSet) (types.NamespacedName, types.UID) {
	if owner := metav1.GetControllerOfNoCopy(replicaSet); owner != nil && owner.Kind == "Deployment" && owner.APIVersion == "apps/v1" {
		return types.NamespacedName{Namespace: replicaSet.Namespace, Name: owner.Name}, owner.UID
	}
	return types.NamespacedName{}, ""
}

func (all Workloads) of(pod *corev1.Pod) (w Workload) {
	name, uid := ReplicaSetOf(pod)
	if found := all.ReplicaSets[name]; found != nil && found.UID == uid && found.DeletionTimestamp == nil {
		w.ReplicaSet = found
		name, uid = DeploymentOf(found)
		if found := all.Deployments[name]; found != nil && found.UID == uid && found.DeletionTimestamp == nil {
			w.Deployment = found
		}
	}
	return w
}

func byReplicaSet(pods map[string][]*corev1.Pod) map[types.UID][]*corev1.Pod {
	replicas := map[types.UID][]*corev1.Pod{}
	for _, bound := range pods {
		for _, pod := range bound {
			if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && keys.IsReplicaSet(*owner) && podutils.IsActive(pod) {
				replicas[owner.UID] = append(replicas[owner.UID], pod)
			}
		}
	}
	return replicas
}

// Obstacle says why a pod cannot surge, in words that can follow "because".
type Obstacle string

// The obstacles that callers tell apart.
const (
	NoObstacle  Obstacle = ""
	RollingOut  Obstacle = "a rollout of its Deployment is under way"
	PodNotReady Obstacle = "it is not Ready"
)

// MissingRight is the obstacle of a controller that may not read a resource, such as "replicasets.apps".
func MissingRight(resource string) Obstacle {
	return Obstacle("Karpenter lacks the right to list and watch " + resource)
}

// Passes reports whether the obstacle comes and goes in the life of any Deployment.
func (o Obstacle) Passes() bool { return o == RollingOut || o == PodNotReady }

// refusal gives the lasting obstacles first.
func (w Workload) refusal(n *Node, pod *corev1.Pod, all Workloads) Obstacle {
	if all.Unreadable != NoObstacle {
		return all.Unreadable
	}
	if w.Deployment == nil || !lo.HasKey(lo.FromPtr(w.ReplicaSet.Spec.Selector).MatchLabels, appsv1.DefaultDeploymentUniqueLabelKey) {
		return "no Deployment manages it"
	}
	if obstacle := lo.CoalesceOrEmpty(heldBack(n, pod), forbidsTwo(w.Deployment), cannotRunTwice(pod, w.ReplicaSet, all)); obstacle != NoObstacle {
		return obstacle
	}
	switch status := w.Deployment.Status; {
	case w.superseded() || status.UpdatedReplicas < status.Replicas:
		return RollingOut
	case !isReady(pod):
		return PodNotReady
	default:
		return NoObstacle
	}
}

// superseded reports whether the Deployment has a newer template than the ReplicaSet.
func (w Workload) superseded() bool {
	return w.ReplicaSet.Annotations[revisionKey] != w.Deployment.Annotations[revisionKey]
}

// heldBack is for a pod that a drain would not move.
func heldBack(n *Node, pod *corev1.Pod) Obstacle {
	switch {
	case slices.ContainsFunc(n.Protections, func(p Protection) bool { return p.Pod == pod }):
		return "it has do-not-disrupt"
	case slices.Contains(n.Completing, pod):
		return "it is on-completion"
	case !slices.Contains(n.Movable, pod):
		return "it is skip-reschedule"
	case podutils.ToleratesDisruptedNoScheduleTaint(pod):
		return "it tolerates the taint of a leaving node, so its successor could land on one"
	default:
		return NoObstacle
	}
}

func forbidsTwo(deployment *appsv1.Deployment) Obstacle {
	strategy := deployment.Spec.Strategy
	// Kubernetes rounds a percentage up, so any total gives the same answer.
	extra, err := intstr.GetScaledValueFromIntOrPercent(lo.FromPtr(strategy.RollingUpdate).MaxSurge, 1, true)
	switch {
	case strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return "its Deployment has the Recreate strategy"
	case err == nil && extra == 0:
		return "its Deployment has a maxSurge of 0"
	case deployment.Spec.Paused:
		return "its Deployment is paused"
	default:
		return NoObstacle
	}
}

func cannotRunTwice(pod *corev1.Pod, replicaSet *appsv1.ReplicaSet, all Workloads) Obstacle {
	for _, name := range ClaimsOf(pod) {
		modes := lo.FromPtr(all.VolumeClaims[name]).Spec.AccessModes
		if !slices.Contains(modes, corev1.ReadWriteMany) && !slices.Equal(modes, []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany}) {
			return Obstacle("its volume " + name.Name + " is " + string(lo.FirstOr(lo.Without(modes, corev1.ReadOnlyMany), "missing")))
		}
	}
	if keys.PinnedToNode(pod) || replicaSet.Spec.Template.Spec.NodeName != "" {
		return "it can run only on this node"
	}
	// Core plans as if the old pod had gone, so the replacement can be in the very domain that it bars.
	for _, term := range lo.FromPtr(lo.FromPtr(pod.Spec.Affinity).PodAntiAffinity).RequiredDuringSchedulingIgnoredDuringExecution {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		if err == nil && term.TopologyKey != corev1.LabelHostname && selector.Matches(labels.Set(pod.Labels)) {
			return Obstacle("its anti-affinity allows no second copy in the same " + term.TopologyKey)
		}
	}
	return NoObstacle
}

// voids says why a released pod has to be handed back whatever becomes of its successor. Only its ReplicaSet can remove
// it past a PodDisruptionBudget that the smaller workload no longer opens.
func (inv *Inventory) voids(s *Surge, all Workloads) Obstacle {
	switch {
	case !inv.Keys.Surge:
		return "Karpenter runs without --surge-before-evicting"
	case s.Record == nil:
		return "its record cannot be read"
	case all.Unreadable != NoObstacle:
		return all.Unreadable
	case s.Deployment == nil:
		return "its Deployment has been deleted"
	case s.superseded():
		return RollingOut
	case lo.FromPtr(s.ReplicaSet.Spec.Replicas) < s.Record.Replicas:
		return "its Deployment has been scaled down"
	default:
		return heldBack(s.Node, s.Pod)
	}
}
