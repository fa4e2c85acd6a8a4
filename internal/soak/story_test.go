package soak_test

import (
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	. "github.com/karpenter-scaledown/scaledown/internal/fixture"
	"github.com/karpenter-scaledown/scaledown/internal/soak"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// A story writes the history of one pool, which begins with the machines a, b, c and d.
type story struct {
	now      time.Time
	history  []soak.Change
	pool     *v1.NodePool
	machines map[string]*Machine
}

func newStory(options ...PoolOption) *story {
	s := &story{now: Now, pool: Pool("pool", append([]PoolOption{Budget("10")}, options...)...), machines: map[string]*Machine{}}
	s.write(s.pool, false)
	for _, name := range []string{"a", "b", "c", "d"} {
		s.launch(name)
	}
	return s
}

func (s *story) write(object client.Object, gone bool) {
	s.history = append(s.history, soak.Change{At: s.now, Object: object.DeepCopyObject().(client.Object), Gone: gone})
}

func (s *story) launch(name string, options ...MachineOption) {
	s.machines[name] = NewMachine("pool", name, options...)
	s.change(name)
}

// change takes the names of machines as one string of letters, as do the steps below.
func (s *story) change(names string, options ...MachineOption) {
	for name := range strings.SplitSeq(names, "") {
		m := s.machines[name]
		for _, option := range options {
			option(m)
		}
		s.write(m.Node, false)
		s.write(m.Claim, false)
	}
}

func (s *story) choose(names string, reason v1.DisruptionReason) {
	s.change(names, func(m *Machine) {
		m.Claim.StatusConditions().SetTrueWithReason(v1.ConditionTypeDisruptionReason, string(reason), "")
	})
}

func (s *story) unchoose(names string) {
	s.change(names, func(m *Machine) { _ = m.Claim.StatusConditions().Clear(v1.ConditionTypeDisruptionReason) })
}

func (s *story) commit(names string) {
	Key(apis.RemovingAnnotationKey, strings.Join(strings.Split(names, ""), ","))(s.pool)
	s.write(s.pool, false)
}

func (s *story) delete(names string) { s.change(names, Deleting) }

func (s *story) remove(names string) {
	for name := range strings.SplitSeq(names, "") {
		s.delete(name)
		s.write(s.machines[name].Node, true)
		s.write(s.machines[name].Claim, true)
	}
}

// job writes the state of the one on-completion pod, which is on a.
func (s *story) job(options ...PodOption) *corev1.Pod {
	pod := Pod(append(options, Named("job"), OnCompletion, ofTheJob)...)
	pod.Spec.NodeName = "a"
	s.write(pod, false)
	return pod
}

// twin writes a second pod of the same Job.
func (s *story) twin() { s.write(Pod(Named("twin"), OnCompletion, ofTheJob), false) }

func ofTheJob(pod *corev1.Pod) { pod.Labels[batchv1.JobNameLabel] = "job" }

func deleted(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(Now)) }

func evicted(pod *corev1.Pod) {
	deleted(pod)
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}}
}
