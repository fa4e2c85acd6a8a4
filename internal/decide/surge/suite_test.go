package surge_test

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func TestSurge(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Surge")
}

// scene has a node "old" that core is removing, with the pod of web on it, and a node "new".
type scene struct {
	Cluster
	web      Service
	old, new *Machine
	pod      *corev1.Pod
}

func barred(m *Machine) {
	Condition(v1.ConditionTypeDisruptionReason)(m)
	m.Node.Spec.Taints = []corev1.Taint{v1.DisruptedNoScheduleTaint}
}

func newScene(changes ...func(*scene)) *scene {
	s := &scene{web: NewService("web", 1), new: NewMachine("pool", "new")}
	s.old = NewMachine("pool", "old", barred, Running(s.web.Pod("first", Surging)))
	s.Cluster, s.pod = ClusterOf(Pool("pool"), s.old, s.new), s.old.Pods[0]
	s.Keys, s.Workloads = keys.Reader{Surge: true}, Workloads(s.web)
	for _, change := range changes {
		change(s)
	}
	return s
}

func (s *scene) node() *inventory.Node { return s.Inventory().Nodes[0] }

func (s *scene) surge() *inventory.Surge {
	GinkgoHelper()
	return lo.Must(lo.Find(s.node().Surges, func(found *inventory.Surge) bool { return found.Pod == s.pod }))
}

func (s *scene) next(a surge.Attempt) surge.Plan {
	a.Since = lo.CoalesceOrEmpty(a.Since, Now)
	return surge.Next(a, s.Inventory().Nodes[:1], Now)
}

func onPod(options ...PodOption) func(*scene) {
	return func(s *scene) {
		for _, option := range options {
			option(s.pod)
		}
	}
}

func releasedFor(ago time.Duration) func(*scene) {
	return func(s *scene) {
		record := s.Inventory().ReleaseRecord(s.surge(), Now.Add(5*time.Minute))
		record.Since, record.Deadline = record.Since.Add(-ago), record.Deadline.Add(-ago)
		marks.ReleasePod(s.pod, s.web.Deployment, record)
	}
}

var released, overdue = releasedFor(time.Second), releasedFor(5 * time.Minute)

func justCreated(pod *corev1.Pod) { pod.CreationTimestamp = metav1.NewTime(Now) }

func starting(s *scene)  { Running(s.web.Starting("second", justCreated))(s.new) }
func succeeded(s *scene) { Running(s.web.Pod("second", justCreated))(s.new) }
func rolled(s *scene)    { s.web.Deployment.Annotations[RevisionKey] = "2" }
func givenBack(s *scene) { s.old.Claim.Status.Conditions = nil }
func deleted(s *scene)   { Deleting(s.old) }

func scaledTo(replicas int32) func(*scene) {
	return func(s *scene) { s.web.Deployment.Spec.Replicas, s.web.ReplicaSet.Spec.Replicas = &replicas, &replicas }
}

type steps = []func(*scene)
