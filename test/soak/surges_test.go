package soak_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/soak"
)

const surgeWait = 2 * time.Minute

var (
	waiting       = Key(apis.MaxSurgeWaitAnnotationKey, surgeWait.String())
	waitingStatic = all(waiting, Replicas(3))
	singlesSurge  = Key(apis.SurgeSingleReplicasAnnotationKey, "true")
	starting      = readiness(corev1.ConditionFalse)
)

// surging begins with a Deployment whose one pod, old, is on a and asks for a surge.
func surging(tell func(*story)) func(*story) {
	return func(s *story) {
		s.deploy(1)
		s.old()
		s.pass(time.Minute)
		tell(s)
	}
}

func (s *story) deploy(replicas int32, changes ...func(*appsv1.Deployment)) *appsv1.Deployment {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Spec: appsv1.DeploymentSpec{Replicas: &replicas}}
	for _, change := range changes {
		change(deployment)
	}
	s.write(deployment, false)
	return deployment
}

func retemplated(deployment *appsv1.Deployment) { deployment.Spec.Template.Name = "next" }

func rolling(deployment *appsv1.Deployment) {
	deployment.Status.Replicas, deployment.Status.UpdatedReplicas = 2, 1
}

func (s *story) replica(name, node string, options ...PodOption) {
	usual := []PodOption{App("db"), OfReplicaSet, hashed("1"), Annotated(apis.SurgeAnnotationKey, "true"), readiness(corev1.ConditionTrue)}
	s.pod(name, node, append(usual, options...)...)
}

func (s *story) old(options ...PodOption) { s.replica("old", "a", options...) }

func (s *story) successor(options ...PodOption) { s.replica("successor", "b", options...) }

// release leaves a successor starting.
func (s *story) release() {
	s.old(released)
	s.successor(starting)
}

// evictOld deletes a first.
func (s *story) evictOld(options ...PodOption) {
	s.delete("a")
	s.old(append(options, evicted)...)
}

func hashed(hash string) PodOption {
	return func(pod *corev1.Pod) { pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = hash }
}

func uncontrolled(pod *corev1.Pod) { pod.OwnerReferences[0].Controller = new(false) }

func annotatedReleased(pod *corev1.Pod) { pod.Annotations[marks.SurgeReleasedAnnotationKey] = "{}" }

func released(pod *corev1.Pod) { hashed("")(pod); uncontrolled(pod); annotatedReleased(pod) }

func silent(pod *corev1.Pod) { delete(pod.Annotations, apis.SurgeAnnotationKey) }

func keepingAll(pdb *policyv1.PodDisruptionBudget) {
	pdb.Spec.MinAvailable = new(intstr.FromString("100%"))
}

var _ = Describe("Of surges, the checker", func() {
	DescribeTable("catches a gap from",
		func(pool PoolOption, tell func(*story)) { catches(soak.SurgeGap, pool, surging(tell)) },
		Entry("a drift without a surge", waiting, func(s *story) { s.choose("a", drifted); s.evictOld() }),
		Entry("a scale-down without a surge", waitingStatic, func(s *story) { s.evictOld() }),
		Entry("a single replica whose pool asks", singlesSurge, func(s *story) { s.choose("a", underused); s.evictOld(silent) }),
		Entry("a node taken from under the pod", waiting, func(s *story) { s.choose("a", drifted); s.remove("a") }),
		Entry("a successor that is still starting", waiting, func(s *story) { s.choose("a", drifted); s.release(); s.evictOld(released) }),
		Entry("a scale-down that gives up early", waitingStatic, func(s *story) { s.commit("a"); s.release(); s.pass(surgeWait / 2); s.evictOld(released) }),
		Entry("a scale-down that does not try, long after a failed surge", waitingStatic, func(s *story) {
			s.release()
			s.pass(surgeWait)
			s.old()
			s.successor(deleted)
			s.pass(time.Minute)
			s.evictOld()
		}),
		Entry("a static drift that goes on after a failed surge", waitingStatic, func(s *story) {
			s.choose("a", drifted)
			s.release()
			s.pass(surgeWait)
			s.evictOld(released)
		}),
		Entry("a successor that was evicted first", waiting, func(s *story) {
			s.choose("ab", drifted)
			s.release()
			s.successor()
			s.delete("ab")
			s.successor(evicted)
			s.evictOld(released)
		}),
		Entry("a Deployment that rolled long ago", waiting, func(s *story) { s.deploy(1, retemplated); s.pass(time.Minute); s.choose("a", drifted); s.evictOld() }),
		Entry("a Deployment that grows", waiting, func(s *story) { s.deploy(2); s.choose("a", drifted); s.evictOld() }),
	)

	DescribeTable("allows",
		func(pool PoolOption, tell func(*story)) { allows(pool, surging(tell)) },
		Entry("an eviction beside a Ready successor", waiting, func(s *story) { s.choose("a", drifted); s.release(); s.successor(); s.evictOld(released) }),
		Entry("a gap for a pod that does not ask", waiting, func(s *story) { s.choose("a", drifted); s.evictOld(silent) }),
		Entry("a gap for a pod that overrules its pool", singlesSurge, func(s *story) { s.choose("a", drifted); s.evictOld(Annotated(apis.SurgeAnnotationKey, "false")) }),
		Entry("a gap for two replicas whose pool asks", singlesSurge, func(s *story) { s.deploy(2); s.choose("a", drifted); s.evictOld(silent) }),
		Entry("a gap on a node that a user deletes", waiting, func(s *story) { s.lose("a"); s.evictOld() }),
		Entry("a gap on a node that stays", waiting, func(s *story) { s.old(deleted) }),
		Entry("a gap after the successor's node was lost", waiting, func(s *story) {
			s.choose("a", drifted)
			s.release()
			s.successor()
			s.lose("b")
			s.successor(evicted)
			s.evictOld(released)
		}),
		Entry("a gap as a rollout begins", waiting, func(s *story) { s.deploy(1, retemplated); s.choose("a", drifted); s.evictOld() }),
		Entry("a gap in a long rollout", waiting, func(s *story) { s.deploy(1, rolling); s.pass(time.Minute); s.choose("a", drifted); s.evictOld() }),
		Entry("a gap in a Deployment that is scaled down", waiting, func(s *story) { s.choose("a", drifted); s.release(); s.deploy(0); s.old(deleted) }),
		Entry("a gap for a pod that was not Ready at the delete", waiting, func(s *story) {
			s.old(starting)
			s.choose("a", drifted)
			s.delete("a")
			s.old()
			s.pass(time.Minute)
			s.evictOld()
		}),
		Entry("a gap after a scale-down's failed surge", waitingStatic, func(s *story) {
			s.commit("a")
			s.release()
			s.pass(surgeWait)
			s.evictOld(released)
		}),
		Entry("the same where the pod is handed back just before the delete", waitingStatic, func(s *story) {
			s.release()
			s.pass(surgeWait)
			s.commit("a")
			s.old()
			s.evictOld()
		}),
		Entry("a gap after a scale-down that could release nothing", waitingStatic, func(s *story) { s.commit("a"); s.pass(surgeWait); s.evictOld() }),
		Entry("a gap after a scale-down that took over from a drift", waitingStatic, func(s *story) {
			s.choose("a", drifted)
			s.unchoose("a")
			s.commit("a")
			s.pass(surgeWait)
			s.evictOld()
		}),
		Entry("a released pod to go with its Deployment, past its PDB", waiting, func(s *story) {
			s.pdb(func(pdb *policyv1.PodDisruptionBudget) { pdb.Spec.MinAvailable = new(intstr.FromInt32(1)) })
			s.choose("a", drifted)
			s.release()
			s.write(s.deploy(1), true)
			s.old(released, deleted)
		}),
	)

	It("catches a released pod that is deleted past its PDB while its successor starts", func() {
		catches(soak.PDBBroken, waiting, surging(func(s *story) { s.pdb(keepingAll); s.lose("a"); s.release(); s.evictOld(released) }))
	})

	DescribeTable("judges a fourth launch for one pod",
		func(wait time.Duration, faults int) {
			report := check(waiting, surging(func(s *story) {
				s.choose("a", drifted)
				s.launch("efg")
				s.old(released)
				s.pass(wait)
				s.old()
				s.launch("h")
			}))
			Expect(report.Violations).To(And(HaveLen(faults), Not(ContainElement(Not(HaveField("Fault", soak.NeedlessLaunch))))))
		},
		Entry("as needed after a surge that ran out of time", surgeWait, 0),
		Entry("as needless after one that was undone without a cause", time.Second, 1),
	)

	It("counts a surge, and does not take its PDB for a busy one", func() {
		seen := check(all(waiting, Key(apis.DrainPastBusyPDBsAnnotationKey, "5m")), surging(func(s *story) {
			s.pdb(keepingAll)
			s.choose("a", drifted)
			s.release()
			s.successor()
			s.evictOld(released)
		})).Seen
		Expect(seen).To(And(HaveKey(soak.Surged.InDynamicPool()), HaveKey(soak.PastSurgePDB.InDynamicPool()), Not(HaveKey(soak.PastBusyPDB.InDynamicPool()))))
	})

	It("counts no surge for a pod that was handed back", func() {
		seen := check(waiting, surging(func(s *story) { s.choose("a", drifted); s.release(); s.old(); s.successor(); s.evictOld() })).Seen
		Expect(seen).To(And(HaveKey(soak.HandedBack), Not(HaveKey(soak.Surged.InDynamicPool()))))
	})
})
