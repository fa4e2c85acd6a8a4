package surge_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func mounting(modes ...corev1.PersistentVolumeAccessMode) func(*scene) {
	return func(s *scene) {
		Mounting("data")(s.pod)
		s.Workloads.VolumeClaims[types.NamespacedName{Namespace: "default", Name: "data"}] = &corev1.PersistentVolumeClaim{
			Spec: corev1.PersistentVolumeClaimSpec{AccessModes: modes},
		}
	}
}

func maxSurge(value string) func(*scene) {
	return func(s *scene) {
		s.web.Deployment.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.Parse(value))}
	}
}

func apartBy(key string) PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{TopologyKey: key, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}},
		}}}
	}
}

func backlogAt(priority int32) func(*scene) {
	return func(s *scene) {
		Replicas(2)(s.Pools[0])
		s.Pending = append(s.Pending, Pod(Unschedulable, InClass(PriorityClass(priority, corev1.PreemptLowerPriority))))
	}
}

func unannotated(s *scene) { delete(s.pod.Annotations, apis.SurgeAnnotationKey) }
func singles(s *scene)     { SurgingSingles(s.Pools[0]) }

var _ = Describe("A pod", func() {
	DescribeTable("asks for a surge", func(asks bool, changes ...func(*scene)) {
		Expect(newScene(changes...).node().Surges).To(HaveLen(lo.Ternary(asks, 1, 0)))
	},
		Entry("by its own key, however it is spelled", true, onPod(Annotated(apis.SurgeAnnotationKey, " True "))),
		Entry("by its own key, with any number of replicas", true, scaledTo(3)),
		Entry("not without the flag", false, func(s *scene) { s.Keys.Surge = false }),
		Entry("not without a key", false, unannotated),
		Entry("not by a bad value", false, onPod(Annotated(apis.SurgeAnnotationKey, "yes"))),
		Entry("by its pool's key", true, unannotated, singles),
		Entry("by its pool's key, in spite of a bad value", true, onPod(Annotated(apis.SurgeAnnotationKey, "no")), singles),
		Entry("not by its pool's key against its own", false, onPod(Annotated(apis.SurgeAnnotationKey, "false")), singles),
		Entry("not by its pool's key with two replicas", false, unannotated, singles, scaledTo(2)),
		Entry("not by its pool's key with another owner", false, unannotated, singles, onPod(OfReplicaSet)),
	)

	DescribeTable("is refused one", func(why string, change func(*scene)) {
		found := newScene(change).surge()
		Expect(found.State).To(Equal(lo.Ternary(why == "", inventory.SurgePlanned, inventory.SurgeRefused)))
		Expect(string(found.Why)).To(HaveSuffix(why))
	},
		func(why string, _ func(*scene)) string { return "because ... " + why },
		Entry(nil, "the Recreate strategy", func(s *scene) { s.web.Deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType }),
		Entry(nil, "a maxSurge of 0", maxSurge("0")),
		Entry(nil, "a maxSurge of 0", maxSurge("0%")),
		Entry("not for a small percentage", "", maxSurge("1%")),
		Entry(nil, "is paused", func(s *scene) { s.web.Deployment.Spec.Paused = true }),
		Entry(nil, "data is ReadWriteOnce", mounting(corev1.ReadOnlyMany, corev1.ReadWriteOnce)),
		Entry(nil, "data is ReadWriteOncePod", mounting(corev1.ReadWriteOncePod)),
		Entry(nil, "data is missing", onPod(Mounting("data"))),
		Entry("not for a shared volume", "", mounting(corev1.ReadWriteMany)),
		Entry("not for a read-only one", "", mounting(corev1.ReadOnlyMany)),
		Entry("not for one that each pod gets anew", "", onPod(MountingEphemeral("scratch"))),
		Entry(nil, "only one node can mount", onPod(func(pod *corev1.Pod) {
			pod.Spec.Volumes = []corev1.Volume{{Name: "disk", VolumeSource: corev1.VolumeSource{ISCSI: &corev1.ISCSIVolumeSource{}}}}
		})),
		Entry(nil, "a second copy cannot get", onPod(func(pod *corev1.Pod) { pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} })),
		Entry(nil, "Karpenter does not know", onPod(func(pod *corev1.Pod) { pod.Spec.SchedulerName = "other" })),
		Entry(nil, "a group of pods", onPod(func(pod *corev1.Pod) { pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{} })),
		Entry(nil, "max-surge-wait", func(s *scene) { s.web.ReplicaSet.Spec.MinReadySeconds = 300 }),
		Entry(nil, "would preempt them", backlogAt(-1)),
		Entry("not for a backlog of its own priority", "", backlogAt(0)),
		Entry(nil, "is under way", rolled),
		Entry(nil, "is under way", func(s *scene) { s.web.Deployment.Status = appsv1.DeploymentStatus{Replicas: 2, UpdatedReplicas: 1} }),
		Entry("not for a scale that Kubernetes has yet to see", "", func(s *scene) { s.web.Deployment.Generation = 7 }),
		Entry(nil, "no Deployment manages it", onPod(OwnedBy("apps/v1", "StatefulSet"))),
		Entry(nil, "no Deployment manages it", onPod(Daemon)),
		Entry(nil, "no Deployment manages it", func(s *scene) { s.web.ReplicaSet.OwnerReferences[0].Kind = "Rollout" }),
		Entry(nil, "do-not-disrupt", onPod(Protected)),
		Entry(nil, "on-completion", onPod(OnCompletion)),
		Entry(nil, "skip-reschedule", onPod(SkipReschedule)),
		Entry(nil, "could land on one", onPod(ToleratingEverything)),
		Entry(nil, "only on this node", onPod(Selecting(corev1.LabelHostname, "old"))),
		Entry(nil, "the same "+corev1.LabelTopologyZone, onPod(apartBy(corev1.LabelTopologyZone))),
		Entry("not for one copy a node", "", onPod(apartBy(corev1.LabelHostname))),
		Entry(nil, "not Ready", func(s *scene) { s.pod.Status.Conditions = nil }),
	)

	withSibling := func(s *scene) {
		scaledTo(2)(s)
		Running(s.web.Pod("sibling"))(s.new)
	}
	DescribeTable("that is released", func(state inventory.SurgeState, successor string, changes steps) {
		found := newScene(changes...).surge()
		Expect(found.State).To(Equal(state))
		Expect(lo.FromPtr(found.Successor).Name).To(Equal(successor))
	},
		Entry("waits for a successor", inventory.SurgeWaiting, "", steps{released}),
		Entry("waits for it to be Ready", inventory.SurgeWaiting, "second", steps{released, starting}),
		Entry("is served once it is", inventory.SurgeServed, "second", steps{released, succeeded}),
		Entry("waits for minReadySeconds", inventory.SurgeWaiting, "second", steps{released, succeeded, func(s *scene) { s.web.ReplicaSet.Spec.MinReadySeconds = 61 }}),
		Entry("is not served from a leaving node", inventory.SurgeWaiting, "second", steps{released, succeeded, func(s *scene) { Deleting(s.new) }}),
		Entry("is not served from a NotReady node", inventory.SurgeWaiting, "second", steps{released, succeeded, func(s *scene) { NotReady(s.new) }}),
		Entry("is not served by a sibling", inventory.SurgeWaiting, "", steps{withSibling, released}),
		Entry("is not served by an older sibling that becomes Ready", inventory.SurgeWaiting, "", steps{
			scaledTo(2), func(s *scene) { Running(s.web.Starting("sibling"))(s.new) }, released, func(s *scene) { Ready(s.new.Pods[0]) },
		}),
		Entry("is not served by a pod that is handed back", inventory.SurgeWaiting, "", steps{withSibling, func(s *scene) {
			marks.ReleasePod(s.new.Pods[0], s.web.Deployment, marks.Released{Since: Now, Deadline: Now, Replicas: 2, Ready: 2})
			released(s)
			marks.RestorePod(s.new.Pods[0])
		}}),
		Entry("is not served by the successor to a pod that has gone", inventory.SurgeWaiting, "", steps{withSibling, released, func(s *scene) {
			s.new.Pods = nil
			succeeded(s)
		}}),
		Entry("is served beside a sibling", inventory.SurgeServed, "second", steps{withSibling, released, succeeded}),
		Entry("does not wait for a scale-up", inventory.SurgeServed, "second", steps{released, succeeded, scaledTo(5)}),
		Entry("is void after a scale-down", inventory.SurgeVoid, "", steps{released, scaledTo(0)}),
		Entry("is void after a roll", inventory.SurgeVoid, "", steps{released, succeeded, rolled}),
		Entry("is void without its Deployment", inventory.SurgeVoid, "", steps{released, func(s *scene) { clear(s.Workloads.Deployments) }}),
		Entry("is void without the flag", inventory.SurgeVoid, "", steps{released, func(s *scene) { s.Keys.Surge = false }}),
		Entry("is void with a damaged record", inventory.SurgeVoid, "", steps{released, onPod(Annotated(marks.SurgeReleasedAnnotationKey, "{}"))}),
	)

	DescribeTable("is kept by its closed budget", func(kept, offered bool, status policyv1.PodDisruptionBudgetStatus, changes ...func(*scene)) {
		s := newScene(changes...)
		s.PDBs = []*policyv1.PodDisruptionBudget{PDB("web", "web")}
		s.PDBs[0].Status = status
		held := lo.Ternary(kept, ConsistOf(HaveField("SurgeWouldFree", offered)), BeEmpty())
		Expect(s.node()).To(And(HaveField("Guarded", held), HaveField("Undrainable", held)))
	},
		Entry("not for lack of a spare", false, false, counts(1, 1, 1)),
		Entry("if one more would not do", true, false, counts(1, 2, 1)),
		Entry("if another pod is unready", true, false, counts(3, 2, 2)),
		Entry("if it is refused", true, false, counts(1, 1, 1), maxSurge("0")),
		Entry("once its node is deleted", true, false, counts(1, 1, 1), deleted),
		Entry("with an offer, if it does not ask", true, true, counts(1, 1, 1), unannotated),
		Entry("with none, if it would be refused", true, false, counts(1, 1, 1), unannotated, maxSurge("0")),
		Entry("with none, if it has said no", true, false, counts(1, 1, 1), onPod(Annotated(apis.SurgeAnnotationKey, "false"))),
	)

	It("is handed back to be collected, if its ReplicaSet has gone", func() {
		s := newScene(released)
		s.pod.OwnerReferences = s.pod.OwnerReferences[1:]
		marks.RestorePod(s.pod)
		Expect(s.pod.OwnerReferences).To(ConsistOf(And(HaveField("UID", s.web.ReplicaSet.UID), HaveField("BlockOwnerDeletion", BeNil()))))
	})

	DescribeTable("leaves another pod of its budget", func(allowed int32, guarded bool, changes ...func(*scene)) {
		s := newScene(changes...)
		Running(Pod(App("web"), OfReplicaSet), Pod(App("web"), OfReplicaSet))(s.new)
		Deleting(s.new)
		s.PDBs = []*policyv1.PodDisruptionBudget{PDB("web", "web")}
		s.PDBs[0].Status.DisruptionsAllowed = allowed
		inv := s.Inventory()
		Expect(inv.Nodes[1].Guarded).To(HaveLen(lo.Ternary(guarded, 2, 0)))
		Expect(inv.BeyondOwnRoom()).To(HaveLen(len(changes) * int(3-allowed)))
	},
		Entry("all the room before its release", int32(1), false),
		Entry("none of its own room after it", int32(1), true, released),
		Entry("what is left beside that", int32(2), false, released),
	)

	DescribeTable("is handed back as it was", func(damage PodOption) {
		s := newScene()
		before := s.pod.DeepCopy()
		released(s)
		Expect(s.pod.Labels).To(Equal(before.Labels))
		Expect(metav1.GetControllerOf(s.pod).UID).To(Equal(s.web.Deployment.UID))
		damage(s.pod)
		Expect(marks.RestorePod(s.pod)).To(BeTrue())
		Expect(s.pod).To(Equal(before))
		Expect(marks.RestorePod(s.pod)).To(BeFalse())
	}, Entry("by its record", PodOption(func(*corev1.Pod) {})), Entry("without a usable one", Annotated(marks.SurgeReleasedAnnotationKey, "?")),
		Entry("after the last release, which took its hash and left it no controller", PodOption(func(pod *corev1.Pod) {
			delete(pod.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
			pod.OwnerReferences = pod.OwnerReferences[:1]
		})),
		Entry("but for its rank", PodOption(func(pod *corev1.Pod) { marks.SetRank(pod, -9) })))
})

func counts(expected, desired, healthy int32) policyv1.PodDisruptionBudgetStatus {
	return policyv1.PodDisruptionBudgetStatus{ExpectedPods: expected, DesiredHealthy: desired, CurrentHealthy: healthy}
}
