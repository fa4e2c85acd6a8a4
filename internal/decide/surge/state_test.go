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

	DescribeTable("is handed back as it was", func(damage PodOption) {
		s := newScene()
		before := s.pod.DeepCopy()
		released(s)
		Expect(s.pod.Labels).To(Equal(map[string]string{"app": "web"}))
		Expect(s.pod.OwnerReferences).To(ConsistOf(HaveField("Controller", HaveValue(BeFalse()))))
		damage(s.pod)
		Expect(marks.RestorePod(s.pod)).To(BeTrue())
		Expect(s.pod).To(Equal(before))
		Expect(marks.RestorePod(s.pod)).To(BeFalse())
	}, Entry("by its record", PodOption(func(*corev1.Pod) {})), Entry("without a usable one", Annotated(marks.SurgeReleasedAnnotationKey, "?")),
		Entry("but for its rank", PodOption(func(pod *corev1.Pod) { marks.SetRank(pod, -9) })))
})

func counts(expected, desired, healthy int32) policyv1.PodDisruptionBudgetStatus {
	return policyv1.PodDisruptionBudgetStatus{ExpectedPods: expected, DesiredHealthy: desired, CurrentHealthy: healthy}
}
