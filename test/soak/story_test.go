package soak_test

import (
	"strings"
	"time"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/soak"
)

// A story writes the history of one pool, which begins with the machines a, b, c and d.
type story struct {
	now      time.Time
	history  []soak.Change
	leader   string
	pool     *v1.NodePool
	machines map[string]*Machine
}

func newStory(options ...PoolOption) *story {
	s := &story{now: Now, leader: "first", pool: Pool("pool", append([]PoolOption{Budget("10")}, options...)...), machines: map[string]*Machine{}}
	s.write(s.pool, false)
	for _, name := range []string{"a", "b", "c", "d"} {
		s.add(name)
	}
	s.pass(time.Minute)
	return s
}

// pass lets time go by under a leader that is at work.
func (s *story) pass(length time.Duration) {
	for end := s.now.Add(length); s.now.Before(end); {
		s.now = s.now.Add(time.Second)
		s.write(&coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: &s.leader}}, false)
	}
}

// outage lets time go by with no leader, and then elects another.
func (s *story) outage(length time.Duration) {
	s.now, s.leader = s.now.Add(length), s.leader+"'"
	s.pass(time.Second)
}

func (s *story) edit(options ...PoolOption) {
	for _, option := range options {
		option(s.pool)
	}
	s.pool.Generation++
	s.write(s.pool, false)
}

func (s *story) write(object client.Object, gone bool) {
	s.history = append(s.history, soak.Change{At: s.now, Object: object.DeepCopyObject().(client.Object), Gone: gone})
}

// launch is Karpenter's doing, and add a user's.
func (s *story) launch(names string, options ...MachineOption) {
	for name := range strings.SplitSeq(names, "") {
		s.machines[name] = NewMachine("pool", name, options...)
		s.machines[name].Claim.CreationTimestamp = metav1.NewTime(s.now)
		s.change(name)
	}
}

func (s *story) add(names string, options ...MachineOption) {
	s.launch(names, append(options, OnClaim(soak.AddedAnnotationKey, "true"))...)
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

// commit writes the story's one binding record, or takes it away for no names.
func (s *story) commit(names string) {
	record := newRecord("committed", names, "ScaledDown", v1alpha1.PhaseCommitted)
	record.Status.MustFinish = true
	s.write(record, names == "")
}

// lose says that it is not Karpenter that will delete the machines.
func (s *story) lose(names string) { s.change(names, OnClaim(soak.LostAnnotationKey, "user")) }

func (s *story) delete(names string) { s.change(names, Deleting) }

// vanish has the machines go without a record.
func (s *story) vanish(names string) {
	for name := range strings.SplitSeq(names, "") {
		s.delete(name)
		s.write(s.machines[name].Node, true)
		s.write(s.machines[name].Claim, true)
	}
}

// remove gives each machine a true record as it goes.
func (s *story) remove(names string) {
	for name := range strings.SplitSeq(names, "") {
		s.recordAs(name, s.causeOf(s.machines[name].Claim))
	}
}

func (s *story) causeOf(claim *v1.NodeClaim) string {
	chosen, drift := inventory.Condition(claim, v1.ConditionTypeDisruptionReason), inventory.Condition(claim, v1.ConditionTypeDrifted)
	switch {
	case claim.Annotations[soak.LostAnnotationKey] != "", chosen == nil && s.pool.Spec.Replicas == nil:
		return "Deleted"
	case chosen == nil:
		return "ScaledDown"
	case chosen.Reason == string(drifted) && drift != nil:
		return lo.ValueOr(map[string]string{apis.DriftReasonReplaceAfter: "Aged", apis.DriftReasonReplaceRequested: "Requested"}, drift.Reason, "Drifted")
	default:
		return chosen.Reason
	}
}

// pod writes the state of a pod that selects the pool. It is pending if it has no node.
func (s *story) pod(name, node string, options ...PodOption) *corev1.Pod {
	if node == "" {
		options = append(options, Unschedulable)
	}
	pod := Pod(append(options, Named(name))...)
	pod.Spec.NodeName, pod.Spec.NodeSelector = node, map[string]string{v1.NodePoolLabelKey: "pool"}
	s.write(pod, false)
	return pod
}

// job writes the state of the one on-completion pod, which is on a.
func (s *story) job(options ...PodOption) *corev1.Pod {
	return s.pod("job", "a", append(options, OnCompletion, ofTheJob)...)
}

// twin writes a second pod of the same Job.
func (s *story) twin() { s.write(Pod(Named("twin"), OnCompletion, ofTheJob), false) }

func ofTheJob(pod *corev1.Pod) { pod.Labels[batchv1.JobNameLabel] = "job" }

func deleted(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(Now)) }

func evicted(pod *corev1.Pod) {
	deleted(pod)
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}}
}

func ofPriority(priority int32) PodOption {
	return func(pod *corev1.Pod) { pod.Spec.Priority = &priority }
}

func awaiting(effect corev1.TaintEffect, cordon bool) MachineOption {
	return func(m *Machine) {
		m.Node.Spec.Unschedulable, m.Node.Spec.Taints = cordon, []corev1.Taint{{Key: apis.AwaitingCompletionTaintKey, Effect: effect}}
	}
}

var (
	steered        = awaiting(corev1.TaintEffectPreferNoSchedule, false)
	closed         = awaiting(corev1.TaintEffectNoSchedule, false)
	closedByCordon = awaiting(corev1.TaintEffectPreferNoSchedule, true)
)

func reopened(m *Machine) { m.Node.Spec.Unschedulable, m.Node.Spec.Taints = false, nil }

func all(options ...PoolOption) PoolOption {
	return func(pool *v1.NodePool) {
		for _, option := range options {
			option(pool)
		}
	}
}
