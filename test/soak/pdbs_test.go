package soak_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/soak"
)

type pdbOption func(*policyv1.PodDisruptionBudget)

// guarded begins with a Deployment that has a pod on each of a, b and c, and a PDB that must keep all three.
func guarded(tell func(*story)) func(*story) {
	return func(s *story) {
		s.scaleDB(3)
		s.pdb()
		for _, node := range []string{"a", "b", "c"} {
			s.db(node)
		}
		s.pass(time.Minute)
		tell(s)
	}
}

func (s *story) scaleDB(replicas int32) {
	s.write(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Spec: appsv1.DeploymentSpec{Replicas: &replicas}}, false)
}

// db writes the state of the Deployment's pod on a node.
func (s *story) db(node string, options ...PodOption) *corev1.Pod {
	return s.pod("db-"+node, node, append([]PodOption{App("db"), OfReplicaSet, readiness(corev1.ConditionTrue)}, options...)...)
}

func readiness(status corev1.ConditionStatus) PodOption {
	return func(pod *corev1.Pod) {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: status}}
	}
}

func (s *story) pdb(options ...pdbOption) {
	pdb := PDB("db", "db")
	pdb.Spec.MinAvailable = new(intstr.FromInt32(3))
	for _, option := range options {
		option(pdb)
	}
	s.write(pdb, false)
}

func oneMayGo(pdb *policyv1.PodDisruptionBudget) {
	pdb.Spec.MinAvailable, pdb.Spec.MaxUnavailable = nil, new(intstr.FromInt32(1))
}

func allowing(pdb *policyv1.PodDisruptionBudget) { pdb.Status.DisruptionsAllowed = 1 }

func opensOnDrain(pdb *policyv1.PodDisruptionBudget) {
	metav1.SetMetaDataAnnotation(&pdb.ObjectMeta, apis.OpensOnDrainAnnotationKey, "true")
}

func releasing(pod string) pdbOption {
	return func(pdb *policyv1.PodDisruptionBudget) { pdb.Status.DisruptedPods = map[string]metav1.Time{pod: {}} }
}

var _ = Describe("Of PodDisruptionBudgets, the checker", func() {
	DescribeTable("catches",
		func(pool PoolOption, tell func(*story)) { catches(soak.PDBBroken, pool, guarded(tell)) },
		Entry("a pod that a drain deletes", plain, func(s *story) { s.delete("a"); s.db("a", deleted) }),
		Entry("a pod that a drain deletes at once", plain, func(s *story) { s.delete("a"); s.write(s.db("a"), true) }),
		Entry("a node taken from under a pod", plain, func(s *story) { s.remove("a") }),
		Entry("one pod too many", plain, func(s *story) {
			s.pdb(oneMayGo, releasing("db-a"))
			s.delete("ab")
			s.db("a", evicted)
			s.db("b", evicted)
		}),
		Entry("a pod deleted while a busy PDB waits for another", Key(apis.DrainPastBusyPDBsAnnotationKey, "5m"), func(s *story) {
			s.pdb(oneMayGo)
			s.db("b", readiness(corev1.ConditionFalse))
			s.delete("a")
			s.db("a", deleted)
		}),
		Entry("a pod deleted before its PDB has opened on drain", plain, func(s *story) { s.pdb(opensOnDrain); s.delete("a"); s.db("a", deleted) }),
		Entry("a pod deleted from a node that a user removes", plain, func(s *story) { s.lose("a"); s.delete("a"); s.db("a", deleted) }),
	)

	DescribeTable("allows",
		func(tell func(*story)) { allows(plain, guarded(tell)) },
		Entry("a drain to wait", func(s *story) { s.choose("a", drifted); s.delete("a"); s.pass(time.Minute) }),
		Entry("an eviction that the PDB allowed", func(s *story) { s.delete("a"); s.pdb(releasing("db-a")); s.pdb(); s.db("a", evicted); s.remove("a") }),
		Entry("a pod to go that the PDB can spare", func(s *story) { s.pdb(oneMayGo); s.delete("a"); s.db("a", deleted) }),
		Entry("an unready pod to go", func(s *story) { s.db("a", readiness(corev1.ConditionFalse)); s.delete("a"); s.db("a", deleted) }),
		Entry("another app's pod to go", func(s *story) { s.db("a", App("web")); s.delete("a"); s.db("a", App("web"), deleted) }),
		Entry("a grace period to end", func(s *story) { s.change("a", Grace(time.Minute), Deleting); s.pass(time.Minute); s.db("a", deleted) }),
		Entry("a Deployment to shrink", func(s *story) { s.delete("a"); s.scaleDB(2); s.scaleDB(3); s.db("a", deleted) }),
		Entry("a pod to be deleted from a node that stays", func(s *story) { s.db("a", deleted) }),
		Entry("a pod to die with a NotReady node", func(s *story) { s.change("a", NotReady); s.remove("a"); s.write(s.db("a"), true) }),
	)
})
