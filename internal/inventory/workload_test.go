package inventory_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = DescribeTable("Where workloads may not be read, the missing right is the obstacle", func(want inventory.SurgeState, options ...PodOption) {
	cluster := ClusterOf(Pool("pool", SurgingSingles), NewMachine("pool", "a", Running(NewService("web", 1).Pod("first", options...))))
	cluster.Keys, cluster.Workloads = keys.Reader{Surge: true}, inventory.Workloads{Unreadable: inventory.MissingRight("replicasets.apps")}
	Expect(cluster.Inventory().Nodes[0].Surges).To(ConsistOf(And(
		HaveField("State", want), HaveField("Why", BeEquivalentTo("Karpenter lacks the right to list and watch replicasets.apps")),
	)))
},
	Entry("of a pod that asks for a surge", inventory.SurgeRefused, Surging),
	Entry("of a pod that may be its pool's single replica", inventory.SurgeRefused),
	Entry("of a released pod, which is handed back", inventory.SurgeVoid, func(pod *corev1.Pod) {
		pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = "hash"
		marks.ReleasePod(pod, NewService("web", 1).Deployment, marks.Released{Since: Now, Deadline: Now, Replicas: 1, Ready: 1})
	}),
)
