package inventory

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
)

// This file has what a pod and its workload show to stand against a surge. What the other pods show is in overlap.go.

// Obstacle says why a pod cannot surge, in words that can follow "because".
type Obstacle string

// The obstacles that callers tell apart.
const (
	NoObstacle  Obstacle = ""
	RollingOut  Obstacle = "a rollout of its Deployment is under way"
	PodNotReady Obstacle = "it is not Ready"
	SpreadBusy  Obstacle = "another pod of its topology spread is being moved"
)

// MissingRight is the obstacle of a controller that may not read a resource, such as "replicasets.apps".
func MissingRight(resource string) Obstacle {
	return Obstacle("Karpenter lacks the right to list and watch " + resource)
}

// Passes reports whether the obstacle comes and goes in the life of any Deployment.
func (o Obstacle) Passes() bool { return o.WorthAWait() || o == PodNotReady }

// WorthAWait reports whether a node should wait for the obstacle to pass. A pod that is not Ready has no uptime to keep,
// and its node may be the cause.
func (o Obstacle) WorthAWait() bool { return o == RollingOut || o == SpreadBusy }

// refusal gives the lasting obstacles first.
func (w Workload) refusal(n *Node, pod *corev1.Pod, all Workloads) Obstacle {
	if all.Unreadable != NoObstacle {
		return all.Unreadable
	}
	if w.Deployment == nil || !lo.HasKey(lo.FromPtr(w.ReplicaSet.Spec.Selector).MatchLabels, appsv1.DefaultDeploymentUniqueLabelKey) {
		return "no Deployment manages it"
	}
	if obstacle := lo.CoalesceOrEmpty(heldBack(n, pod), forbidsTwo(w.Deployment), cannotShareVolumes(pod, all), cannotBePlaced(pod, w.ReplicaSet)); obstacle != NoObstacle {
		return obstacle
	}
	switch status := w.Deployment.Status; {
	case time.Duration(w.ReplicaSet.Spec.MinReadySeconds)*time.Second >= n.PoolKeys.Surge.MaxWait():
		return "its Deployment's minReadySeconds leave no time within the NodePool's max-surge-wait"
	case !IsReady(pod):
		return PodNotReady
	case w.superseded() || status.UpdatedReplicas < status.Replicas:
		return RollingOut
	default:
		return NoObstacle
	}
}

// superseded reports whether the Deployment has a newer template than the ReplicaSet.
func (w Workload) superseded() bool {
	return w.ReplicaSet.Annotations[RevisionKey] != w.Deployment.Annotations[RevisionKey]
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

func cannotShareVolumes(pod *corev1.Pod, all Workloads) Obstacle {
	for _, volume := range pod.Spec.Volumes {
		if !mountsTwice(volume.VolumeSource) {
			return Obstacle("its volume " + volume.Name + " may be a disk that only one node can mount")
		}
	}
	for _, name := range ClaimsOf(pod) {
		modes := lo.FromPtr(all.VolumeClaims[name]).Spec.AccessModes
		if !slices.Contains(modes, corev1.ReadWriteMany) && !slices.Equal(modes, []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany}) {
			return Obstacle("its volume " + name.Name + " is " + string(lo.FirstOr(lo.Without(modes, corev1.ReadOnlyMany), "missing")))
		}
	}
	return NoObstacle
}

// mountsTwice lists the kinds of volume that each pod gets for itself, that are shared by nature, or that a claim describes.
func mountsTwice(v corev1.VolumeSource) bool {
	return v.EmptyDir != nil || v.ConfigMap != nil || v.Secret != nil || v.DownwardAPI != nil || v.Projected != nil || v.Image != nil ||
		v.HostPath != nil || v.Ephemeral != nil || v.CSI != nil || v.NFS != nil || v.AzureFile != nil || v.PersistentVolumeClaim != nil
}

// cannotBePlaced is for a successor whose place no simulation of ours could tell, or that has none.
func cannotBePlaced(pod *corev1.Pod, replicaSet *appsv1.ReplicaSet) Obstacle {
	switch scheduler := cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName); {
	case keys.PinnedToNode(pod) || replicaSet.Spec.Template.Spec.NodeName != "":
		return "it can run only on this node"
	case scheduler != corev1.DefaultSchedulerName:
		return Obstacle("the scheduler " + scheduler + " places it, by rules that Karpenter does not know")
	case pod.Spec.SchedulingGroup != nil:
		return "it is scheduled together with a group of pods"
	case len(pod.Spec.ResourceClaims) > 0:
		return Obstacle("its resource claim " + pod.Spec.ResourceClaims[0].Name + " may be for a device that a second copy cannot get")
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
		return "its Deployment has been rolled, scaled to 0 or deleted"
	case s.superseded():
		return RollingOut
	case lo.FromPtr(s.ReplicaSet.Spec.Replicas) < s.Record.Replicas:
		return "its Deployment has been scaled down"
	default:
		return heldBack(s.Node, s.Pod)
	}
}
