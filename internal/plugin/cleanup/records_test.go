package cleanup

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/presence"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

var _ = DescribeTable("A record is finished", func(phase, want v1alpha1.Phase, staying []types.UID, nodes ...string) {
	r := &v1alpha1.NodeRemoval{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{v1alpha1.InUseLabelKey: "true"}},
		Spec:       v1alpha1.NodeRemovalSpec{Nodes: []v1alpha1.Node{{Node: "a", UID: "a"}, {Node: "b", UID: "b"}}},
		Status: v1alpha1.NodeRemovalStatus{
			Phase: phase, MustFinish: !phase.Finished(), Turn: &v1alpha1.Turn{}, Pods: []v1alpha1.Pod{{Node: "a"}, {Node: "b"}},
		},
	}
	Expect(finish(r, sets.New(staying...), time.Now())).NotTo(BeEmpty())
	Expect(r.Status).To(And(HaveField("Phase", want), HaveField("MustFinish", false), HaveField("Turn", BeNil())))
	Expect(r.Labels).To(BeEmpty())
	Expect(lo.Map(r.Spec.Nodes, func(n v1alpha1.Node, _ int) string { return n.Node })).To(Equal(nodes))
	Expect(lo.Map(r.Status.Pods, func(pod v1alpha1.Pod, _ int) string { return pod.Node })).To(Equal(nodes))
	Expect(finish(r, sets.New(staying...), time.Now())).To(BeEmpty())
},
	Entry("as given up if its nodes stay", v1alpha1.PhaseCommitted, v1alpha1.PhaseGivenUp, []types.UID{"a", "b"}, "a", "b"),
	Entry("as removed if they have gone", v1alpha1.PhaseWaiting, v1alpha1.PhaseRemoved, nil, "a", "b"),
	Entry("with the half of a group that has gone", v1alpha1.PhaseCommitted, v1alpha1.PhaseRemoved, []types.UID{"a"}, "b"),
	Entry("only once", v1alpha1.PhaseGivenUp, v1alpha1.PhaseGivenUp, nil, "a", "b"),
)

var _ = DescribeTable("The wait for a renewal", func(state presence.State, age, want time.Duration) {
	Expect(patience(presence.Leases{Items: []presence.Lease{{State: state, Age: age}}})).To(Equal(want))
},
	Entry("outlasts a Lease that still counts", presence.Running, 5*time.Second, 10*time.Second+handover),
	Entry("is one handover after a shutdown", presence.Stopped, time.Second, handover),
	Entry("is one handover after the Lease has run out", presence.Silent, time.Minute, handover),
)
