package inventory

import (
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
)

// RevisionKey is how Kubernetes numbers a Deployment's templates, on the Deployment and on each ReplicaSet.
const RevisionKey = "deployment.kubernetes.io/revision"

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
	if owner := metav1.GetControllerOfNoCopy(replicaSet); owner != nil && keys.IsDeployment(*owner) {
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
