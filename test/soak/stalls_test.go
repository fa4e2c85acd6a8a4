package soak_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/soak"
)

const tooLong = 4 * time.Minute

// daemonSet selects every node, and has a pod on the named ones.
func (s *story) daemonSet(nodes string, options ...PodOption) {
	s.write(&appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: "owner", UID: "owner"},
		Spec:       appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{Spec: Pod(options...).Spec}},
	}, false)
	for _, node := range nodes {
		s.pod("agent-"+string(node), string(node), Daemon)
	}
}

func (s *story) fill(nodes string) {
	for _, node := range nodes {
		s.pod("large-"+string(node), string(node), CPU("4"))
	}
}

// step is a pending pod that must run beside the job.
func (s *story) step() {
	s.job(App("pipeline"))
	s.pod("step", "", func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "pipeline"}}},
		}}}
	})
}

var _ = Describe("Of what is wrong only if it lasts, the checker", func() {
	DescribeTable("finds left over, and in time catches",
		func(fault soak.Fault, option PoolOption, tell func(*story)) {
			findsLeftOver(fault, option, tell)
			allows(option, func(s *story) { tell(s); s.pass(time.Minute) })
			allows(option, func(s *story) { tell(s); s.outage(tooLong) })
			catches(fault, option, func(s *story) { tell(s); s.pass(tooLong) })
		},
		Entry("a pod that a dynamic pool could launch for", soak.PodPending, plain, func(s *story) { s.fill("abcd"); s.pod("web", "") }),
		Entry("a pod that a static node has room for", soak.PodPending, Replicas(4), func(s *story) { s.fill("abc"); s.pod("web", "") }),
		Entry("filler that could preempt", soak.PodPending, plain, func(s *story) { s.pod("filler", "", SkipReschedule, OfReplicaSet, ofPriority(1000)) }),
		Entry("a pod that must run on a closed node", soak.PodPending, Replicas(3), func(s *story) { s.step(); s.change("a", closed) }),
		Entry("an open node without its DaemonSet pod", soak.DaemonMissing, plain, func(s *story) { s.daemonSet("bcd") }),
		Entry("a cordoned node without it", soak.DaemonMissing, plain, func(s *story) { s.daemonSet("bcd"); s.change("a", closedByCordon) }),
		Entry("a closed node without one that tolerates the taint", soak.DaemonMissing, plain, func(s *story) {
			s.daemonSet("bcd", ToleratingEverything)
			s.change("a", closed)
		}),
	)

	DescribeTable("catches at once", catches,
		Entry("a DaemonSet that the taint shuts out", soak.DaemonMissing, plain, func(s *story) {
			s.daemonSet("abcd")
			s.pass(time.Minute)
			s.change("a", closed)
			s.pod("agent-a", "a", Daemon, deleted)
			s.pass(2 * time.Second)
		}),
	)

	DescribeTable("allows for good",
		func(option PoolOption, tell func(*story)) {
			allows(option, func(s *story) { tell(s); s.pass(tooLong) })
		},
		Entry("a pod to wait for room in a static pool", Replicas(4), func(s *story) { s.fill("abcd"); s.pod("web", "") }),
		Entry("a pod to wait where only a closed static node has room", Replicas(3), func(s *story) { s.fill("bcd"); s.change("a", closed); s.pod("web", "") }),
		Entry("a pod to wait for a deleted pool", plain, func(s *story) { s.write(s.pool, true); s.pod("web", "") }),
		Entry("filler to wait for spare room", plain, func(s *story) { s.pod("filler", "", SkipReschedule, OfReplicaSet) }),
		Entry("a pod to wait for a node that is draining", plain, func(s *story) {
			s.step()
			s.lose("a")
			s.delete("a")
			s.blocked(apis.ReasonAwaitingCompletion, "The node is draining, and waits for the completion of default/job.")
		}),
		Entry("a pod to wait for a node that is full", plain, func(s *story) { s.step(); s.fill("a") }),
		Entry("nodes that are not live to lack a DaemonSet pod", plain, func(s *story) {
			s.daemonSet("cd")
			s.delete("a")
			s.blocked(apis.ReasonDrainStuck, "The cloud is still terminating the instance.")
			s.change("b", NotReady)
			s.add("e", Labeled(v1.NodeInitializedLabelKey, ""))
		}),
		Entry("a DaemonSet to roll on a cordoned node", plain, func(s *story) {
			s.daemonSet("abcd")
			s.change("a", closedByCordon)
			s.pass(time.Minute)
			s.pod("agent-a", "a", Daemon, deleted)
			s.pass(10 * time.Second)
			s.pod("next-a", "a", Daemon)
		}),
		Entry("the taint on a node that no DaemonSet selects", plain, func(s *story) {
			s.daemonSet("", func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"gpu": "true"} })
			s.change("a", closed)
		}),
	)
})
